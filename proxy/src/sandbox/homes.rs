//! The private homes of sandboxes: where each is kept, and the files that it starts with.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::workspace;
use crate::fault::Fault;
use crate::home::follow;
use crate::policy::{HomeName, Workspace, fold};
use crate::{Home, Permits};

/// The largest of `homeFiles`, in bytes.
const MAX_HOME_FILE: u64 = 4 << 20;
/// In a home that several agents once shared, this file names the one that has it now.
const OWNER: &str = "owner";

impl HomeName {
    /// The folder in `sandboxes/` that holds the private home and the scratch folder.
    pub(super) fn folder(&self, home: &Home) -> Option<PathBuf> {
        let all = follow(home.path())?.join("sandboxes");
        let own = all.join(escaped(&self.own));
        let inherited = self.shared.as_ref().filter(|_| !own.exists()).and_then(|shared| {
            let folder = all.join(escaped(&shared.name));
            let owner = fs::read_to_string(folder.join(OWNER));
            owner.map_or(shared.is_heir, |owner| owner == self.own).then_some(folder)
        });
        Some(inherited.unwrap_or(own))
    }

    /// Marks an inherited `folder` as this agent's, so that a new default agent does not take it over.
    pub(super) fn claim(&self, folder: &Path) -> io::Result<()> {
        if folder.ends_with(escaped(&self.own)) || folder.join(OWNER).exists() {
            return Ok(());
        }
        let mut mark = tempfile::NamedTempFile::new_in(folder)?;
        mark.write_all(self.own.as_bytes())?;
        Ok(mark.persist(folder.join(OWNER)).map(drop)?)
    }
}

/// No two names may become one, or a path.
fn escaped(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b':' => "+".into(),
        b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}

/// The files that a private home starts with, by their paths within it.
pub(super) fn first_files(
    permits: &Permits,
    home: &Home,
) -> Result<Vec<(PathBuf, Vec<u8>)>, Fault> {
    let mut files = Vec::new();
    let Some(real_home) = std::env::home_dir() else { return Ok(files) };
    if permits.files.workspace == Workspace::Writable {
        files.extend(workspace::git_identity().map(|text| (".config/git/config".into(), text)));
    }
    let key = permits.key("sandbox.homeFiles");
    let refused = |cause| Fault::new(cause, format!("take it out of {key}"));
    for named in &permits.files.home_files {
        let path = fold(&real_home.join(named));
        let name = path.strip_prefix(&real_home).ok().filter(|_| !home.guards(&path));
        let name = name.ok_or_else(|| {
            refused(format!("{} must be in your home, and not in RingClaw's", named.display()))
        })?;
        let mut bytes = Vec::new();
        match File::open(&path)
            .and_then(|file| file.take(MAX_HOME_FILE + 1).read_to_end(&mut bytes))
        {
            Ok(size) if size as u64 <= MAX_HOME_FILE => files.push((name.into(), bytes)),
            Ok(_) => {
                let limit = MAX_HOME_FILE >> 20;
                return Err(refused(format!("{} is larger than {limit} MiB", path.display())));
            }
            Err(error) => tracing::warn!(key, ?path, %error, "skipped a file of the home"),
        }
    }
    Ok(files)
}
