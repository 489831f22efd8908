#![no_main]

use ringlab_workloads::fuzzing::PICKLE;

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("pickle", PICKLE.seeds()), |data: &[u8]| PICKLE.check(data));
