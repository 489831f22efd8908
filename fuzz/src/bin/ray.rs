#![no_main]

use ringlab_workloads::fuzzing::RAY;

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("ray", RAY.seeds()), |data: &[u8]| RAY.check(data));
