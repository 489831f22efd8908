#![no_main]

use ringlab_workloads::fuzzing::grpc::{check, seeds};

libfuzzer_sys::fuzz_target!(init: ringlab_fuzz::sow("grpc", seeds()), |data: &[u8]| check(data));
