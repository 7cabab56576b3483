//! Binds: folders of the host that the config puts into an owner's sandbox.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::view::{Access, Mount, PRIVATE};
use crate::Home;
use crate::config::expand_tilde;
use crate::home::{fold, follow};

/// No bind may be, hold or lie in one of these. No key lifts that.
const BLOCKED: &[&str] = &[
    "/etc",
    "/private/etc",
    "/proc",
    "/sys",
    "/dev",
    "/root",
    "/boot",
    "/run",
    "/var/run",
    "/private/var/run",
    "~/.aws",
    "~/.cargo",
    "~/.config",
    "~/.docker",
    "~/.gnupg",
    "~/.netrc",
    "~/.npm",
    "~/.ssh",
];

/// `SOURCE[:TARGET][:ro|rw]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Bind {
    pub(super) source: PathBuf,
    target: PathBuf,
    writable: bool,
}

impl TryFrom<String> for Bind {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut parts: Vec<&str> = text.split(':').map(str::trim).collect();
        let is_mode = |part: &mut &str| ["ro", "rw"].contains(&part.to_lowercase().as_str());
        let writable = parts.pop_if(is_mode).is_none_or(|mode| mode.eq_ignore_ascii_case("rw"));
        let paths: Vec<PathBuf> =
            parts.iter().map(|&part| expand_tilde(part.into()).into()).collect();
        match &paths[..] {
            [source @ target] | [source, target]
                if source.is_absolute() && target.is_absolute() =>
            {
                Ok(Self { source: fold(source), target: fold(target), writable })
            }
            _ => Err("expected SOURCE:TARGET, then :ro or :rw, with paths that begin with / or ~/"),
        }
    }
}

impl From<Bind> for String {
    fn from(Bind { source, target, writable }: Bind) -> Self {
        format!("{}:{}:{}", source.display(), target.display(), if writable { "rw" } else { "ro" })
    }
}

impl Bind {
    /// Checks the source as it is written, and again where its links lead.
    pub(super) fn mount(&self, home: &Home) -> Result<Mount, String> {
        let refuse =
            |why: String| format!("the bind {:?} is refused: {why}", String::from(self.clone()));
        let real = follow(&self.source).unwrap_or_else(|| "/proc".into());
        let overlaps = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        let in_workspace = follow(&home.workspace()).is_some_and(|open| real.starts_with(open));
        let blocked = BLOCKED.iter().map(|&path| PathBuf::from(expand_tilde(path.into())));
        let blocked = blocked.chain((!in_workspace).then(|| home.path().into()));
        for path in blocked.flat_map(|path| [follow(&path), Some(path)]).flatten() {
            if overlaps(&self.source, &path) || overlaps(&real, &path) {
                return Err(refuse(format!("it would open {}", path.display())));
            }
        }
        if [PRIVATE, "/proc", "/dev", "/usr"]
            .iter()
            .any(|own| overlaps(&self.target, Path::new(own)))
        {
            return Err(refuse("the sandbox needs that target itself".into()));
        } else if !real.exists() {
            return Err(refuse("its source does not exist".into()));
        }
        let access = if self.writable { Access::Write } else { Access::Read };
        Ok(Mount { source: real, target: self.target.clone(), access, purpose: "bind" })
    }
}
