//! What pays for a session's model calls.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{Case, Caveat};
use crate::launch::Launch;
use crate::profile::Profile;
use crate::sandbox::{find_keys, logins, unsigned_cloud};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Credential {
    /// A key that is set in this variable.
    Key {
        variable: &'static str,
    },
    /// A login from `ringclaw sandbox login`, in this file of the host.
    Login {
        file: PathBuf,
    },
    /// The agent is on the host, is unknown to us, or may be given a key in another way, so only it can tell.
    Unknown,
    Missing(Caveat),
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { variable } => write!(f, "the key in {variable}"),
            Self::Login { file } => {
                write!(f, "your login, which the agent can read: {}", file.display())
            }
            Self::Unknown => f.write_str("whatever key or login the agent finds by itself"),
            Self::Missing(lack) => f.write_str(&lack.text),
        }
    }
}

impl Case<'_> {
    /// Whether the agent has a key or a login. It starts nothing, and opens no login.
    pub fn credential(&self) -> Credential {
        let (permits, profile) = (self.permits(), Profile::of(self.command));
        let login = logins::find(&permits, profile, self.home).filter(|_| permits.is_sandboxed());
        if let Some((login, folder)) = login {
            return Credential::Login { file: logins::file(login, &folder) };
        }
        let can_tell =
            permits.is_sandboxed() && logins::needs_ours(&permits, profile, &permits.env());
        match find_keys(profile, &self.launch()).as_deref() {
            Ok([key, ..]) => Credential::Key { variable: key.variable },
            Ok([]) if can_tell => {
                let unsigned = unsigned_cloud(&permits, profile, &self.launch());
                Credential::Missing(
                    unsigned.unwrap_or_else(|| logins::lack(&permits, profile)).into(),
                )
            }
            Ok([]) => Credential::Unknown,
            Err(fault) => Credential::Missing(fault.clone().into()),
        }
    }

    /// Whether `ringclaw sandbox login` knows how this agent logs in.
    pub fn can_log_in(&self) -> bool {
        Profile::of(self.command).login.is_some()
    }

    /// Warns if a subscription would pay for this session though it is not the operator's.
    pub fn lent_subscription(&self) -> Option<Caveat> {
        let (permits, profile) = (self.permits(), Profile::of(self.command));
        crate::sandbox::lent_subscription(&permits, profile, &self.launch(), permits.is_sandboxed())
            .map(Caveat::from)
    }

    /// Warns if a sandboxed session's model calls bypass the gateway. If they cannot be made at all,
    /// `credential` says so.
    pub(super) fn unsigned_cloud(&self) -> Option<Caveat> {
        let permits = self.permits();
        let may_call = matches!(self.credential(), Credential::Key { .. } | Credential::Unknown);
        let unsigned = unsigned_cloud(&permits, Profile::of(self.command), &self.launch());
        let is_told = may_call && permits.is_sandboxed() && permits.confinement.has_credentials;
        unsigned.filter(|_| is_told).map(Caveat::from)
    }

    fn launch(&self) -> Launch {
        Launch { env: self.permits().env(), ..Launch::default() }
    }
}
