//! Runs in an S3 bucket: the same files, under a prefix.

mod client;
mod failure;
mod guard;
mod proxy;
mod settings;
mod tls;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ringlab_engine::Error;
use serde_json::Value;
use tempfile::TempDir;

use super::{JOURNAL_FILE, MANIFEST_FILE, PROFILES_FILE, Warn, folder_of, trace};
use crate::model::Manifest;
use client::Client;

const SCHEME: &str = "s3://";

/// `s3://bucket/prefix`.
#[derive(Debug, Clone)]
pub(crate) struct Address {
    bucket: String,
    /// Empty, or with a slash at its end.
    prefix: String,
}

/// A run's folder, which is a temporary copy if the run is in a bucket.
pub(crate) enum Source {
    Local(PathBuf),
    Fetched(Address, TempDir),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix(SCHEME).ok_or("write it as s3://BUCKET/PREFIX")?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain)
        {
            return Err(format!("'{bucket}' is no bucket's name; write s3://BUCKET/PREFIX"));
        }
        let parts: Vec<&str> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        if parts.iter().any(|part| [".", ".."].contains(part)) {
            return Err("a prefix can't have '.' or '..' as a part; write it out".to_owned());
        }
        let prefix = parts.iter().flat_map(|part| [part, "/"]).collect();
        Ok(Self { bucket: bucket.to_owned(), prefix })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{SCHEME}{}/{}", self.bucket, self.prefix).trim_end_matches('/'))
    }
}

impl Source {
    pub(crate) fn open(place: &Path, warn: Warn) -> Result<Self, Error> {
        let Some(text) = place.to_str().filter(|text| text.starts_with(SCHEME)) else {
            return Ok(Self::Local(folder_of(place).to_owned()));
        };
        let unreadable = |cause| Error::Usage(format!("could not read {text}: {cause}"));
        let address: Address = text.parse().map_err(unreadable)?;
        let folder = fetch(&address, warn).map_err(unreadable)?;
        Ok(Self::Fetched(address, folder))
    }

    pub(crate) fn folder(&self) -> &Path {
        match self {
            Self::Local(folder) => folder,
            Self::Fetched(_, copy) => copy.path(),
        }
    }

    /// Where the user keeps the run.
    pub(crate) fn place(&self) -> String {
        match self {
            Self::Local(folder) => folder.display().to_string(),
            Self::Fetched(address, _) => address.to_string(),
        }
    }

    /// An error about the run's files, in terms of where the user keeps them.
    pub(crate) fn explain(&self, error: &Error) -> Error {
        match (self, error) {
            (Self::Fetched(address, copy), Error::Usage(message)) => {
                Error::Usage(message.replace(&*copy.path().to_string_lossy(), &address.to_string()))
            }
            _ => error.clone(),
        }
    }
}

fn fetch(address: &Address, warn: Warn) -> Result<TempDir, String> {
    let client = Client::new(address, warn)?;
    let no_room =
        |error| format!("could not keep a copy ({error}); set TMPDIR to a place with room");
    let folder = TempDir::new().map_err(no_room)?;
    for name in [MANIFEST_FILE, JOURNAL_FILE] {
        let bytes = client
            .get(name)?
            .ok_or_else(|| format!("it has no {name}; name the prefix of a run"))?;
        fs::write(folder.path().join(name), bytes).map_err(no_room)?;
    }
    // Without leave to list a bucket, asking for what it lacks is an error.
    if Manifest::read(folder.path()).is_ok_and(|manifest| manifest.plan.has_profiles())
        && let Some(bytes) = client.get(PROFILES_FILE)?
    {
        fs::write(folder.path().join(PROFILES_FILE), bytes).map_err(no_room)?;
    }
    Ok(folder)
}

/// Says what would keep an upload from being tried. It sends nothing.
pub(crate) fn check(address: &Address, warn: Warn) -> Result<(), String> {
    Client::new(address, warn).map(drop)
}

/// What tells a manifest from those of other runs. Its plan changes when a run is extended.
fn origin(manifest: &[u8]) -> Option<[Value; 4]> {
    let manifest: Value = serde_json::from_slice(super::without_bom(manifest)).ok()?;
    Some(["started_at", "command", "seed", "machine"].map(|key| manifest[key].clone()))
}

/// Stores a run, or more of one that is there. It never replaces another.
pub(crate) fn upload(folder: &Path, address: &Address, warn: Warn) -> Result<(), String> {
    let client = Client::new(address, warn)?;
    let read = |name: &str| fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let (manifest, journal) = (read(MANIFEST_FILE)?, read(JOURNAL_FILE)?);
    if let Some(stored) = client.get(MANIFEST_FILE)? {
        let stored_journal = client.get(JOURNAL_FILE)?.unwrap_or_default();
        let whole_lines = stored_journal.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
        if origin(&stored) != origin(&manifest)
            || !journal.starts_with(&stored_journal[..whole_lines])
        {
            return Err(
                "another run is there, and a run overwrites nothing; choose another prefix".into(),
            );
        }
    }
    for trace in trace::paths_in(folder).map_err(|error| format!("its traces: {error}"))? {
        client.put(&trace, &read(&trace)?)?;
    }
    if fs::symlink_metadata(folder.join(PROFILES_FILE)).is_ok_and(|own| own.is_file()) {
        client.put(PROFILES_FILE, &read(PROFILES_FILE)?)?;
    }
    // A prefix holds a run once it has a manifest, so an upload that is cut off leaves none.
    client.put(JOURNAL_FILE, &journal)?;
    client.put(MANIFEST_FILE, &manifest)
}
