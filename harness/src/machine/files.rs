//! Reading `/proc` and `/sys`, where any file may be absent.

use std::fs;
use std::path::PathBuf;

/// The root of the file system, or a test's folder that stands in for it.
pub(super) struct Root(pub PathBuf);

impl Root {
    /// A file's text, without the space around it.
    pub fn read(&self, path: &str) -> Option<String> {
        Some(fs::read_to_string(self.0.join(path)).ok()?.trim().to_owned())
    }

    /// The value of the first line such as `name : value` or `NAME="value"`.
    pub fn field(&self, path: &str, name: &str) -> Option<String> {
        self.read(path)?.lines().find_map(|line| {
            let value = line.strip_prefix(name)?.trim_start().strip_prefix([':', '='])?;
            Some(value.trim().trim_matches('"').to_owned())
        })
    }

    /// The names in a folder, with numbers in their order.
    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_by_key(|name| (name.parse::<u64>().ok(), name.clone()));
        names
    }

    /// The last part of a link's target.
    pub fn link(&self, path: &str) -> Option<String> {
        Some(fs::read_link(self.0.join(path)).ok()?.file_name()?.to_str()?.to_owned())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }
}

#[cfg(test)]
pub(super) fn fake_root(files: &[(&str, &str)]) -> (tempfile::TempDir, Root) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let root = Root(folder.path().into());
    (folder, root)
}
