//! This executable's profile and build ID.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};

use crate::PROFILE;
use crate::model::Build;

const EXECUTABLE: &str = "/proc/self/exe";
/// Linkers put the notes right after the program headers, so that a core dump has them.
const HEAD_BYTES: u64 = 4096;
/// How an ELF note of a build ID goes on after its two sizes: its type, and its owner's name.
const NT_GNU_BUILD_ID: u32 = 3;
const NOTE_OWNER: &[u8] = b"GNU\0";

pub(crate) fn own_build() -> Build {
    Build { profile: Some(PROFILE.to_owned()), build_id: linkers_id().or_else(checksum) }
}

/// The hash that the linker made, which costs nothing to read and survives `strip`.
fn linkers_id() -> Option<String> {
    let mut head = Vec::new();
    File::open(EXECUTABLE).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    let id = (0..head.len()).step_by(4).find_map(|start| build_id_note(&head[start..]))?;
    Some(id.iter().fold(String::new(), |mut hex, byte| {
        write!(hex, "{byte:02x}").expect("a String takes any write");
        hex
    }))
}

/// The ID, if `bytes` begin with its note.
fn build_id_note(bytes: &[u8]) -> Option<&[u8]> {
    let rest = bytes.strip_prefix(&(NOTE_OWNER.len() as u32).to_ne_bytes())?;
    let (size, rest) = rest.split_first_chunk()?;
    let rest = rest.strip_prefix(&NT_GNU_BUILD_ID.to_ne_bytes())?.strip_prefix(NOTE_OWNER)?;
    rest.get(..u32::from_ne_bytes(*size) as usize)
}

/// For an executable that was linked without an ID.
fn checksum() -> Option<String> {
    // In pieces, as a trial process's peak memory is a figure.
    let mut file = flate2::CrcReader::new(File::open(EXECUTABLE).ok()?);
    io::copy(&mut file, &mut io::sink()).ok()?;
    Some(format!("{:08x}", file.crc().sum()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_id_is_told_from_other_notes() {
        let note = |kind: u32| {
            let header = [4, 2, kind].map(u32::to_ne_bytes).concat();
            [&header[..], b"GNU\0", &[0xab, 0xcd, 0xef]].concat()
        };
        assert_eq!(build_id_note(&note(3)), Some(&[0xab, 0xcd][..]));
        assert_eq!(build_id_note(&note(1)), None);
        assert_eq!(build_id_note(&note(3)[..17]), None);
    }
}
