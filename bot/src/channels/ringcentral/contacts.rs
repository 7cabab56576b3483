//! `people.json` in the home: whom each email and phone number in the config named when last asked.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ringclaw_proxy::Home;
use serde::{Deserialize, Serialize};
use tracing::warn;

const VERSION: u32 = 1;

/// An address, and the one person whose it is. It may name nobody, or several people.
pub(super) type Holders = BTreeMap<String, Option<String>>;

pub(super) struct Contacts {
    path: PathBuf,
    file: File,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    /// An id means nothing on another server, or in another company's account.
    account: String,
    people: Holders,
}

impl Contacts {
    /// Keeps only the `listed` addresses. The directory can tell all of it again, so a file that
    /// cannot be used is passed over.
    pub(super) fn open(home: &Home, account: String, listed: &BTreeSet<String>) -> Self {
        let path = home.path().join("people.json");
        let mut people = read(&path, &account).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                warn!(%error, "cannot use people.json; everyone is looked up again");
            }
            Holders::new()
        });
        let unlisted = people.extract_if(.., |address, _| !listed.contains(address)).count();
        let contacts = Self { path, file: File { version: VERSION, account, people } };
        if unlisted > 0 {
            contacts.save();
        }
        contacts
    }

    pub(super) fn holders(&self) -> &Holders {
        &self.file.people
    }

    /// Gives the people who have lost an address, or nothing if none of this is news.
    pub(super) fn learn(&mut self, found: Holders) -> Option<HashSet<String>> {
        let (mut changed, mut former) = (false, HashSet::new());
        for (address, now) in found {
            let before = self.file.people.insert(address.clone(), now.clone());
            changed |= before.as_ref() != Some(&now);
            if let Some(id) = before.flatten().filter(|id| Some(id) != now.as_ref()) {
                warn!(entry = address, was = id, now, "the entry no longer names the same person");
                former.insert(id);
            }
        }
        changed.then(|| self.save()).map(|()| former)
    }

    fn save(&self) {
        if let Err(error) = crate::store(&self.path, &self.file) {
            warn!(%error, "cannot write people.json; a restart will miss this change");
            // Knowing nobody is safe, and knowing an address's former holder is not.
            _ = std::fs::remove_file(&self.path);
        }
    }
}

fn read(path: &Path, ours: &str) -> io::Result<Holders> {
    match serde_json::from_slice(&std::fs::read(path)?)? {
        File { version: VERSION, account, people } if account == ours => Ok(people),
        _ => Err(io::Error::other("it is of another version, or another bot")),
    }
}
