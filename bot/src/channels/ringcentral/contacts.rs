//! `people.json` in the home: whom each email and phone number in the config named when last asked.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ringclaw_proxy::Home;
use ringclaw_proxy::store::{Stored, Versioned, set_aside};
use serde::{Deserialize, Serialize};
use tracing::warn;

/// An address, and the one person whose it is. It may name nobody, or several people.
pub(super) type Holders = BTreeMap<String, Option<String>>;

pub(super) struct Contacts {
    path: PathBuf,
    stored: Stored<File>,
    file: File,
}

#[derive(Serialize, Deserialize)]
struct File {
    /// An id means nothing on another server, or in another company's account.
    account: String,
    people: Holders,
}

impl Versioned for File {
    const VERSION: u32 = 1;
}

impl Contacts {
    /// Keeps only the `listed` addresses. The directory can tell all of it again, so a file that
    /// cannot be used is passed over.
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
        if self.stored.obstacle().is_some() {
            return;
        }
        let (saved, path) = (self.stored.save(&self.file), self.path.clone());
        tokio::spawn(async move {
            // Knowing nobody is safe, and knowing an address's former holder is not.
            if let Err(error) = saved.await {
                tokio::task::spawn_blocking(move || set_aside(&path, &error));
            }
        });
    }
}
