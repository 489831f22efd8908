//! The codecs against Ray, pickle, cloudpickle, msgpack, protobuf, pydantic and Python's json.

#[path = "../codec/support.rs"]
mod support;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use ringlab_workloads::codec::{Codec, LARGEST_BATCH, Record};
use support::{edges, encoded, pairs, random_batch, samples};

/// How many records the script puts twice into a batch.
const REPEATED: usize = 100;

fn cases() -> Vec<(String, Vec<Record>)> {
    let sizes = [0, 1, 2, 10, 50, 129, 300, 1001, LARGEST_BATCH];
    let mut cases = sizes.map(|size| (format!("samples-{size}"), samples(size))).to_vec();
    cases.push(("edges".into(), edges()));
    cases.push(("random".into(), random_batch(&mut Rng::with_seed(4), 400, 300)));
    cases
}

fn run_python(folder: &Path) {
    let python = env::var_os("RAY_PYTHON").expect("run this with `make interop`");
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let status = Command::new(python)
        .arg("-B")
        .args([&package.join("tests/interop/load_and_dump.py"), folder])
        .env("PYTHONPATH", package.join("peers"))
        .env_remove("PYTHONOPTIMIZE")
        .status();
    assert!(status.unwrap().success(), "Python did not load our bytes as the same records");
}

/// Removes what differs between two runs of Python: Ray's padding, and the order of a set.
fn settled(serializer: &str, mut bytes: Vec<u8>) -> Vec<u8> {
    if serializer == "ray" {
        let mut padding = &bytes[..9];
        rmp::decode::read_int::<u64, _>(&mut padding).unwrap();
        let start = 9 - padding.len();
        bytes[start..9].fill(0);
    }
    for at in 0..bytes.len() {
        // EMPTY_SET, MEMOIZE and MARK, and then five references of two bytes.
        if bytes[at..].starts_with(b"\x8f\x94(") {
            bytes[at + 3..at + 13].as_chunks_mut::<2>().0.sort_unstable();
        }
    }
    bytes
}

#[test]
fn python_loads_our_bytes_and_we_load_its() {
    let cases = &cases();
    let folder = tempfile::tempdir().unwrap();
    let file = |name: String| folder.path().join(name);
    for (case, batch) in cases {
        fs::write(file(format!("{case}.rows")), serde_json::to_vec(batch).unwrap()).unwrap();
        for (serializer, payload_type) in pairs() {
            let ours = encoded(&mut Codec::new(serializer, payload_type).unwrap(), batch);
            fs::write(file(format!("{case}.{serializer}.{payload_type}.ours")), ours).unwrap();
        }
    }

    run_python(folder.path());

    let bytecode = fs::read(file("bytecode".into())).unwrap();
    let refusal = Codec::new("msgpack", "pydantic").unwrap().decode(&bytecode, &mut Vec::new());
    assert!(refusal.unwrap_err().to_string().contains("._make_function in place of"));

    for (case, batch) in cases {
        let first = &batch[..batch.len().min(REPEATED)];
        for (serializer, payload_type) in pairs() {
            let name = format!("{case}.{serializer}.{payload_type}");
            let read = |ending: &str| fs::read(file(format!("{name}.{ending}"))).unwrap();
            let (mut codec, mut decoded) = (Codec::new(serializer, payload_type).unwrap(), vec![]);
            for (ending, expected) in [("theirs", batch), ("twice", &[first, first].concat())] {
                assert_eq!(codec.decode(&read(ending), &mut decoded), Ok(()), "{name}.{ending}");
                assert!(decoded == *expected, "{name}.{ending} has other values");
            }
            // Beyond one frame, Python cuts frames in other places. It memoizes more of the stand-in.
            if case.starts_with("samples") && batch.len() <= 50 && serializer != "msgpack" {
                let same = settled(serializer, read("theirs")) == settled(serializer, read("ours"));
                assert!(same, "{name} has other bytes");
            }
        }
    }
}
