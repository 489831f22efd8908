#![no_main]

use ringlab_workloads::fuzzing::pickle::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("pickle", seeds()), |data: &[u8]| check(data));
