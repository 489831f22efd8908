//! The builds that `--binary` names, as `run.json` records them.

use serde::{Deserialize, Serialize};

use super::Build;

/// All that a build says of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BuildIdentity {
    pub(crate) version: String,
    pub(crate) commit: Option<String>,
    #[serde(flatten)]
    pub(crate) build: Build,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binary {
    /// As the points have it.
    pub(crate) path: String,
    /// Only if hosts were named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    #[serde(flatten)]
    pub(crate) identity: BuildIdentity,
}

impl BuildIdentity {
    /// Each fact's name and value.
    pub(crate) fn facts(&self) -> [(&'static str, &str); 4] {
        let Build { profile, build_id } = &self.build;
        let [commit, profile, id] =
            [&self.commit, profile, build_id].map(|own| own.as_deref().unwrap_or("unknown"));
        [("version", &self.version), ("commit", commit), ("profile", profile), ("build ID", id)]
    }
}

impl Binary {
    /// Its path, and its host if it has one.
    pub(crate) fn name(&self) -> String {
        self.host.as_ref().map_or(self.path.clone(), |host| format!("{} on host {host}", self.path))
    }

    /// Why trials of `now` can't join those of this one, if it is another build.
    pub(crate) fn change(&self, now: &BuildIdentity) -> Option<String> {
        let mut facts = self.identity.facts().into_iter().zip(now.facts());
        let ((what, then), (_, now)) = facts.find(|(then, now)| then != now)?;
        Some(format!(
            "the binary {} began the run with the {what} {then}, and now has {now}, so their trials \
             can't be mixed; put it back as it was and resume, or start a new run",
            self.name()
        ))
    }
}
