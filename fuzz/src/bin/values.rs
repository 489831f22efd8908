#![no_main]

use ringlab::fuzzing::values::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("values", seeds()), |data: &[u8]| check(data));
