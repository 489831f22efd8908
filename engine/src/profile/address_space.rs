//! Which file each address of a process's code comes from.
//!
//! The files are opened while their process lives, as it may see other files than this one does,
//! and as it is gone by the time that its samples are named.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

/// What stands for a path where a compiler has made the code at run time.
const ANONYMOUS: &str = "anonymous code";
const DELETED: &str = " (deleted)";

pub(super) struct Mapping {
    addresses: Range<u64>,
    /// That of the first address in the file.
    offset: u64,
    /// What a frame without a symbol is called.
    pub label: String,
    pub file: Option<Arc<File>>,
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> u64 {
        address - self.addresses.start + self.offset
    }
}

#[derive(Default)]
pub(super) struct AddressSpaces {
    /// By process, the oldest first.
    mappings: HashMap<i32, Vec<Mapping>>,
    /// By path, and by inode where that is known, so that a thousand children share their files.
    files: HashMap<(PathBuf, u64), Option<Arc<File>>>,
}

impl AddressSpaces {
    /// Notes what a process has mapped so far. One that has ended or is another user's has nothing.
    pub fn read(&mut self, pid: i32) {
        let maps = Process::new(pid).and_then(|process| process.maps()).into_iter().flatten();
        for MemoryMap { address: (start, end), perms, offset, inode, pathname, .. } in maps {
            let path = match pathname {
                _ if !perms.contains(MMPermissions::EXECUTE) => continue,
                MMapPath::Path(path) => path,
                MMapPath::Vdso => "[vdso]".into(),
                _ => ANONYMOUS.into(),
            };
            self.add(pid, start..end, offset, &path, inode);
        }
    }

    pub fn add(&mut self, pid: i32, addresses: Range<u64>, offset: u64, path: &Path, inode: u64) {
        let path = if path == Path::new("//anon") { Path::new(ANONYMOUS) } else { path };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let label = format!("[{}]", name.trim_end_matches(DELETED).trim_matches(['[', ']']));
        let open = || open(pid, path).map(Arc::new);
        let file = self.files.entry((path.to_owned(), inode)).or_insert_with(open).clone();
        self.mappings.entry(pid).or_default().push(Mapping { addresses, offset, label, file });
    }

    /// `lineage` is a process and then its ancestors, whose mappings it has inherited.
    pub fn find(&self, lineage: &[i32], address: u64) -> Option<&Mapping> {
        let all = lineage.iter().filter_map(|pid| self.mappings.get(pid));
        all.flat_map(|own| own.iter().rev()).find(|own| own.addresses.contains(&address))
    }
}

fn open(pid: i32, path: &Path) -> Option<File> {
    let (folder, inside) = (PathBuf::from(format!("/proc/{pid}")), path.strip_prefix("/").ok()?);
    // The link still leads to a program that a rebuild has replaced.
    let path = if folder.join("exe").read_link().is_ok_and(|program| program == path) {
        folder.join("exe")
    } else if folder.join("root").exists() {
        folder.join("root").join(inside)
    } else {
        path.to_owned()
    };
    // A device may be mapped too, and opening one may have an effect.
    path.is_file().then(|| File::open(path).ok())?
}
