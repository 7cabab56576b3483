//! The private homes of sandboxes: where each is kept, and the files that it starts with.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::copies::{Copies, Skip};
use crate::fault::Fault;
use crate::home::follow;
use crate::launch::FirstFile;
use crate::policy::{HomeName, fold};
use crate::store::remove_tree;
use crate::{Home, Permits, SessionKey};

impl HomeName {
    /// The folder in `sandboxes/` that holds the private home and the scratch folder.
    pub(super) fn folder(&self, home: &Home) -> Option<PathBuf> {
        follow(&home.sandboxes().join(escaped(&self.own)))
    }

    /// The folder of the home in which the operator logs in. Nobody else has one.
    pub(super) fn login_folder(&self, home: &Home) -> Option<PathBuf> {
        follow(&home.sandboxes().join(escaped(self.for_login.as_ref()?)))
    }
}

impl Permits {
    /// The name of the folder in `sandboxes/` that is kept for this session, if it is sandboxed.
    pub fn home_name(&self) -> Option<String> {
        self.confinement.home.as_ref().filter(|_| self.is_sandboxed()).map(|it| escaped(&it.own))
    }

    /// Whether the dev preset applies to this session.
    pub fn has_preset(&self) -> bool {
        self.files.has_preset
    }
}

/// The folder in `sandboxes/` that holds all that one guest's session has written.
pub struct GuestHome(PathBuf);

impl GuestHome {
    const PREFIX: &str = "guest.";

    pub fn of(home: &Home, key: &SessionKey) -> Self {
        Self(home.sandboxes().join(escaped(&format!("{}{}", Self::PREFIX, key.unnumbered()))))
    }

    /// The sessions that have one.
    pub fn keys(home: &Home) -> impl Iterator<Item = SessionKey> + use<> {
        let entries = fs::read_dir(home.sandboxes()).into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            Some(
                unescaped(entry.file_name().to_str()?.strip_prefix(Self::PREFIX)?)?.as_str().into(),
            )
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Deletes what the agent wrote first, so that a removal which is cut short keeps our records.
    pub fn remove(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        folders.try_for_each(|folder| remove_tree(&folder.path()))?;
        remove_tree(&self.0)
    }
}

fn unescaped(name: &str) -> Option<String> {
    let name = name.replace('+', ":");
    let mut parts = name.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// Escapes a name so that it cannot become a path, or the same as another name.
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

/// The file in an owner's private home that lists what the last start brought. Agents that share a
/// home each have their own.
pub(super) fn list_of_files(permits: &Permits, private_home: &Path) -> Option<PathBuf> {
    let name = format!(".ringclaw-brought.{}", escaped(permits.agent()));
    permits.confinement.has_credentials.then(|| private_home.join(name))
}

/// The files that a private home starts with, by their paths within it. `writable` are the folders
/// in which an agent could have planted a link.
pub(super) fn first_files(
    permits: &Permits,
    home: &Home,
    writable: Vec<&Path>,
) -> Result<BTreeMap<PathBuf, FirstFile>, Fault> {
    let mut copies = Copies::new(home, writable, false);
    let Some(real_home) = std::env::home_dir() else { return Ok(copies.files) };
    let key = permits.key("sandbox.homeFiles");
    let refused = |cause| Fault::new(cause, format!("take it out of {key}"));
    for named in &permits.files.home_files {
        let path = fold(&real_home.join(named));
        let name = path.strip_prefix(&real_home).ok().filter(|_| !home.guards(&path));
        let name = name.filter(|name| !name.as_os_str().is_empty()).ok_or_else(|| {
            refused(format!("{} must be in your home, and not in RingClaw's", named.display()))
        })?;
        copies.add(&path, name);
    }
    for (path, why) in copies.skipped {
        if matches!(why, Skip::Large | Skip::Full | Skip::Deep) {
            return Err(refused(format!("{} {why}", path.display())));
        }
        tracing::warn!(key, ?path, error = %why, "skipped a file of the home");
    }
    Ok(copies.files)
}
