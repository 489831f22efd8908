#![no_main]

use ringlab_workloads::fuzzing::http::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("http", seeds()), |data: &[u8]| check(data));
