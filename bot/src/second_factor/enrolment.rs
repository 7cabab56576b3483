//! `second-factor.json`: the secret that the operator's app shares, and what its codes may approve.
//! Only the host's commands write it.

use std::collections::BTreeSet;
use std::{fmt, io};

use clap::ValueEnum;
use ringclaw_proxy::store::{self, Versioned};
use ringclaw_proxy::{Home, secrets};
use serde::{Deserialize, Serialize};
use totp_rs::{Builder, Secret};

use super::codes::Codes;

/// The kinds of challenge, as `--for` names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Hosts,
    Guests,
    Actions,
    Push,
    Merge,
    Commands,
    Grants,
}

/// It has no `Debug`, because of the secret.
#[derive(Serialize, Deserialize)]
pub(crate) struct Enrolment {
    /// In Base32.
    pub(crate) secret: String,
    pub(crate) kinds: BTreeSet<Kind>,
    /// The code that confirmed it, which is spent.
    pub(crate) first_code: String,
    /// The host changes this to lift a lock.
    pub(crate) epoch: String,
}

impl Versioned for Enrolment {
    const VERSION: u32 = 1;
}

impl Kind {
    /// The others give a shell on the host, so they must be named.
    pub const USUAL: [Self; 5] =
        [Self::Hosts, Self::Guests, Self::Actions, Self::Push, Self::Merge];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Enrolment {
    pub(crate) fn new(kinds: BTreeSet<Kind>) -> io::Result<Self> {
        let secret = Secret::new_stack(secrets::random_bytes()?).to_base32();
        Ok(Self { secret, kinds, first_code: String::new(), epoch: secrets::random::<8>()? })
    }

    pub(crate) fn read(home: &Home) -> io::Result<Option<Self>> {
        Ok(store::read(&home.second_factor())?)
    }

    /// Every app knows RFC 6238's defaults: SHA-1, six digits and 30 seconds.
    pub(crate) fn address(&self) -> String {
        format!("otpauth://totp/RingClaw?secret={}&issuer=RingClaw", self.secret)
    }

    /// The codes around this time, in seconds since 1970.
    pub(crate) fn codes(&self, now: u64) -> Option<Codes> {
        let totp = Builder::new().with_secret(Secret::try_from_base32(&self.secret).ok()?);
        let totp = totp.build().ok()?;
        Some(Codes::around(now, |time| totp.generate(time).to_string()))
    }
}
