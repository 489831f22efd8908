//! A trial's state folder, which goes when the trial does.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use ringlab_engine::{Error, Report, Result, WarningKind};
use tempfile::TempDir;

/// Waits until its input closes, as that does when this process is killed.
const CLEANER: &str = r#"read -r _; exec rm -rf -- "$1""#;

pub(super) struct StateFolder {
    folder: TempDir,
    cleaner: std::io::Result<Child>,
}

impl StateFolder {
    pub fn new(parent: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in("ringlab-routes-", parent).map_err(|error| {
            Error::Failed(format!(
                "could not make a state folder ({error}); name another --state-parent"
            ))
        })?;
        let cleaner = Command::new("/bin/sh")
            .args(["-c", CLEANER, "ringlab-janitor"])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self { folder, cleaner })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn report(&self, report: &mut Report) {
        let file_system = self.file_system();
        if let Some(kind @ ("tmpfs" | "ramfs")) = file_system.as_deref() {
            report.warn_as(WarningKind::Configuration, format!(
                "the store is on {kind}, which is memory, so no update was durable; name a folder \
                 on a disk with --state-parent"
            ));
        }
        if let Err(error) = &self.cleaner {
            report.warn(format!(
                "could not start /bin/sh ({error}), so a trial that is killed leaves its state folder"
            ));
        }
        report.set_effective("state_file_system", file_system);
    }

    fn file_system(&self) -> Option<String> {
        let folder = File::open(self.path()).ok()?;
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", folder.as_raw_fd())).ok()?;
        let id = facts.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
        let mounts = fs::read("/proc/self/mountinfo").ok()?;
        let mounts = String::from_utf8_lossy(&mounts);
        let mount = mounts.lines().find(|mount| mount.split(' ').next() == Some(id))?;
        Some(mount.split_once(" - ")?.1.split(' ').next()?.to_owned())
    }
}

impl Drop for StateFolder {
    fn drop(&mut self) {
        // Waiting closes its input. If it has failed, the folder still deletes itself.
        drop(self.cleaner.as_mut().map(Child::wait));
    }
}
