//! `people.json` in the home: a cache of whom each email and phone number in the config names.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ringclaw_proxy::Home;
use ringclaw_proxy::store::{Stored, Versioned, set_aside};
use serde::{Deserialize, Serialize};
use tracing::warn;

/// Maps each address to the id of its one holder, or to `None` if it names nobody or several
/// people.
pub(super) type Holders = BTreeMap<String, Option<String>>;

pub(super) struct Contacts {
    path: PathBuf,
    stored: Stored<File>,
    file: File,
}

#[derive(Serialize, Deserialize)]
struct File {
    /// The server and account that the ids belong to. They mean nothing in any other.
    account: String,
    people: Holders,
}

impl Versioned for File {
    const VERSION: u32 = 1;
}

impl Contacts {
    /// Keeps only the `listed` addresses. The directory can supply everything again, so an unusable
    /// file is ignored.
    pub(super) fn open(home: &Home, account: String, listed: &BTreeSet<String>) -> Self {
        let (stored, found) = Stored::<File>::open(home.people());
        let ours = found.filter(|file| file.account == account);
        let mut people = ours.map(|file| file.people).unwrap_or_default();
        let unlisted = people.extract_if(.., |address, _| !listed.contains(address)).count();
        let contacts = Self { path: home.people(), stored, file: File { account, people } };
        if unlisted > 0 {
            contacts.save();
        }
        contacts
    }

    pub(super) fn holders(&self) -> &Holders {
        &self.file.people
    }

    /// Stores a look-up's results. Returns the people who have lost an address, or `None` if
    /// nothing changed.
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
        if self.stored.obstacle().is_some() {
            return;
        }
        let (saved, path) = (self.stored.save(&self.file), self.path.clone());
        tokio::spawn(async move {
            // If the save fails, no cache is safer than one that names an address's former holder.
            if let Err(error) = saved.await {
                tokio::task::spawn_blocking(move || set_aside(&path, &error));
            }
        });
    }
}
