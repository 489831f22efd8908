//! What the targets share. Their checks lie beside the parsers, in files called `fuzzing.rs`.

use std::fs;
use std::path::Path;

/// Puts `seeds` into the corpus of `target`, before libFuzzer reads it.
///
/// # Panics
///
/// If the corpus can't be written.
pub fn sow(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus can be made");
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("a seed can be written");
    }
}
