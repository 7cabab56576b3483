//! The second factor: codes from an authenticator app, with which the operator approves from chat.

pub(crate) mod codes;
mod enrolment;
mod ledger;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use ringclaw_proxy::Home;
use ringclaw_proxy::store::Stored;

use self::codes::Codes;
pub(crate) use self::enrolment::Enrolment;
pub use self::enrolment::Kind;
pub(crate) use self::ledger::BadCode;
use self::ledger::Ledger;
use crate::channels::Sighting;
use crate::lock;

/// How long an approval waits for a second post with its code.
pub(crate) const WAIT: Duration = Duration::from_secs(10);
/// A code that was posted while the bot heard nothing lasts no longer than this.
pub(crate) const SETTLING: Duration = Duration::from_secs(90);

/// It reads the enrolment at each use, so the host's commands need no running bot.
pub(crate) struct SecondFactor {
    home: Home,
    file: Stored<Ledger>,
    ledger: Mutex<Ledger>,
}

impl SecondFactor {
    pub(crate) fn open(home: &Home) -> Self {
        let had_file = home.spent_codes().exists();
        let (file, found) = Stored::open(home.spent_codes());
        let is_lost = had_file && found.is_none();
        let factor =
            Self { home: home.clone(), file, ledger: Mutex::new(found.unwrap_or_default()) };
        // A damaged file may have held a lock.
        if is_lost {
            factor.change(|ledger, _| ledger.is_locked = true);
        }
        factor
    }

    pub(crate) fn enrolment(&self) -> Option<Enrolment> {
        let found = Enrolment::read(&self.home);
        found.inspect_err(|error| tracing::warn!(%error, "no code is accepted")).ok().flatten()
    }

    pub(crate) fn covers(&self, kind: Kind) -> bool {
        self.enrolment().is_some_and(|it| it.kinds.contains(&kind))
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.change(|ledger, _| ledger.is_locked).unwrap_or(false)
    }

    pub(crate) fn see(&self, sighting: Sighting<'_>) {
        self.change(|ledger, codes| ledger.see(codes, sighting));
    }

    /// Whether [`Self::see`] could make anything of it. Most messages need no file to be read.
    pub(crate) fn concerns(sighting: Sighting<'_>) -> bool {
        sighting.is_edited || codes::may_be_within(sighting.text)
    }

    pub(crate) fn claim(&self, code: &str, post: &str) -> Result<(), BadCode> {
        if self.enrolment().is_some_and(|it| it.first_code == code) && !self.is_locked() {
            return Err(BadCode::Expired);
        }
        self.change(|ledger, codes| ledger.claim(codes, code, post)).unwrap_or(Err(BadCode::Locked))
    }

    pub(crate) fn holds(&self, code: &str, post: &str) -> Result<(), BadCode> {
        self.change(|ledger, _| ledger.holds(code, post)).unwrap_or(Err(BadCode::Locked))
    }

    pub(crate) fn is_reused(&self, code: &str) -> bool {
        lock(&self.ledger).is_reused(code)
    }

    /// Waits until a restart would forget nothing.
    pub(crate) fn saved(&self) -> impl Future<Output = io::Result<()>> + use<> {
        self.file.save(&lock(&self.ledger))
    }

    /// Gives `None` if nothing is enrolled.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger, &Codes) -> T) -> Option<T> {
        let enrolment = self.enrolment()?;
        let (codes, mut ledger) = (enrolment.codes(now())?, lock(&self.ledger));
        let before = ledger.clone();
        ledger.follow(&enrolment.epoch);
        let outcome = change(&mut ledger, &codes);
        if *ledger != before {
            drop(self.file.save(&ledger));
        }
        Some(outcome)
    }
}

/// In seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
