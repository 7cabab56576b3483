//! `ringclaw approval enroll`, `unenroll` and `unlock`.

use std::sync::Arc;
use std::{fs, io};

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use ringclaw_proxy::secrets::{self, Secrets};
use ringclaw_proxy::{Home, store};

use crate::audit::{Audit, Record};
pub use crate::second_factor::Kind;
use crate::second_factor::codes::{self, Age};
use crate::second_factor::{self, Enrolment};

/// A new secret. Nothing changes until a code confirms it.
pub struct Offer(Enrolment);

impl Offer {
    pub fn new(kinds: &[Kind]) -> io::Result<Self> {
        Enrolment::new(kinds.iter().copied().collect()).map(Self)
    }

    pub fn address(&self) -> String {
        self.0.address()
    }

    /// The blocks are the dark modules, so it needs a light background.
    pub fn qr_code(&self) -> io::Result<String> {
        let code = QrCode::with_error_correction_level(self.address(), EcLevel::L);
        Ok(code.map_err(io::Error::other)?.render::<Dense1x2>().build())
    }

    /// Replaces any earlier enrolment, and says what holds now.
    pub fn confirm(mut self, home: &Home, typed: &str) -> io::Result<String> {
        let age = |code: &String| self.0.codes(second_factor::now())?.age(code);
        let wrong = "that is not the app's current code, so nothing was saved; check both clocks, \
                     and run `ringclaw approval enroll` again";
        let code = codes::read(typed).filter(|code| age(code) == Some(Age::Current));
        self.0.first_code = code.ok_or_else(|| io::Error::other(wrong))?;
        let kinds = &Vec::from_iter(self.0.kinds.iter().map(Kind::to_string)).join(", ");
        store::create_private(home.path())?;
        audit(home, Record::FactorEnrolled { kinds })?;
        store::write(&home.second_factor(), &self.0)?;
        Ok(format!(
            "Enrolled for: {kinds}. In your direct chat, `/approve ID CODE` now approves those. \
             Clear this screen, since it shows the secret."
        ))
    }
}

pub fn is_enrolled(home: &Home) -> bool {
    home.second_factor().exists()
}

pub fn unenroll(home: &Home) -> io::Result<&'static str> {
    if !is_enrolled(home) {
        return Ok("No second factor is enrolled.");
    }
    fs::remove_file(home.second_factor())?;
    // It only takes access away, so it holds even if the log cannot be written.
    _ = audit(home, Record::FactorUnenrolled);
    Ok("Approvals are on the host only again. Remove RingClaw from your app.")
}

pub fn unlock(home: &Home) -> io::Result<&'static str> {
    let missing =
        || io::Error::other("no second factor is enrolled; run `ringclaw approval enroll`");
    let enrolment = Enrolment::read(home)?.ok_or_else(missing)?;
    audit(home, Record::FactorUnlocked)?;
    store::write(
        &home.second_factor(),
        &Enrolment { epoch: secrets::random::<8>()?, ..enrolment },
    )?;
    Ok("Codes count again. If you did not cause the lock, change your chat account's password.")
}

fn audit(home: &Home, record: Record<'_>) -> io::Result<()> {
    Audit::new(home, Arc::new(Secrets::new([]))).try_record(record)
}
