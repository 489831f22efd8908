#![no_main]

use ringlab_workloads::fuzzing::admin::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("admin", seeds()), |data: &[u8]| check(data));
