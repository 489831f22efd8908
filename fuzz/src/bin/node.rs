#![no_main]

use ringlab::fuzzing::node::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("node", seeds()), |data: &[u8]| check(data));
