//! `people.json` in the home: a cache of whom each email and phone number in the config names.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use ringclaw_proxy::store::{Stored, Versioned, set_aside};
use ringclaw_proxy::{Home, Role};
use serde::{Deserialize, Serialize};
use tracing::warn;

/// Maps each address to the id of its one holder, or to `None` if it names nobody or several
/// people.
pub(super) type Holders = BTreeMap<String, Option<String>>;

pub(super) struct Contacts {
    path: PathBuf,
    stored: Stored<File>,
    file: File,
    /// The addresses for which the directory has answered since the bot started.
    confirmed: HashSet<String>,
    /// How the directory has failed since the bot started, at worst.
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    Transient,
    Lasting,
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
        let (path, file) = (home.people(), File { account, people });
        let contacts = Self { path, stored, file, confirmed: HashSet::new(), failure: None };
        if unlisted > 0 {
            contacts.save();
        }
        contacts
    }

    pub(super) fn holders(&self) -> &Holders {
        &self.file.people
    }

    /// Whom an address admits in this role. The outer `None` means that the answer is still awaited.
    ///
    /// An address may have changed hands while the bot was down. So what an earlier run stored never
    /// admits an owner, and admits a guest only if the directory fails.
    pub(super) fn holder(&self, address: &str, role: Role) -> Option<Option<&String>> {
        let stored = self.file.people.get(address).map(Option::as_ref);
        match (role, self.failure) {
            _ if self.confirmed.contains(address) => stored,
            (Role::Guest, Some(_)) if stored.is_some() => stored,
            (Role::Owner, Some(Failure::Lasting)) if stored.is_some() => Some(None),
            _ => None,
        }
    }

    /// Notes that the directory has failed, and says whether that is news.
    pub(super) fn fail(&mut self, how: Failure) -> bool {
        let before = self.failure;
        self.failure = before.max(Some(how));
        before != self.failure
    }

    /// Stores a look-up's results. Returns the people who have lost an address, or `None` if
    /// nothing changed.
    pub(super) fn learn(&mut self, found: Holders) -> Option<HashSet<String>> {
        let (mut changed, mut former, confirmed) = (false, HashSet::new(), self.confirmed.len());
        self.confirmed.extend(found.keys().cloned());
        for (address, now) in found {
            let before = self.file.people.insert(address.clone(), now.clone());
            changed |= before.as_ref() != Some(&now);
            if let Some(id) = before.flatten().filter(|id| Some(id) != now.as_ref()) {
                warn!(entry = address, was = id, now, "the entry no longer names the same person");
                former.insert(id);
            }
        }
        if changed {
            self.save();
        }
        (changed || self.confirmed.len() > confirmed).then_some(former)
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
