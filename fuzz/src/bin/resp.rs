#![no_main]

use ringlab_workloads::fuzzing::resp::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("resp", seeds()), |data: &[u8]| check(data));
