#![no_main]

use ringlab_workloads::fuzzing::http2::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("http2", seeds()), |data: &[u8]| check(data));
