#![no_main]

use ringlab_workloads::fuzzing::ray::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("ray", seeds()), |data: &[u8]| check(data));
