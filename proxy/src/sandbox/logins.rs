//! The operator's login, which the agent makes and keeps in a private home. We never open it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::fault::Fault;
use crate::profile::{Login, Profile};
use crate::{Home, Permits};

/// Beside the private home, and so beyond the agent's reach. Without it, an agent could open its
/// provider's hosts to itself by writing a file.
const MARK: &str = "login";

/// The login that a sandboxed session uses in the place of a key, and the folder that keeps its home.
pub(crate) fn find(
    permits: &Permits,
    profile: &'static Profile,
    home: &Home,
) -> Option<(&'static Login, PathBuf)> {
    let (login, folder) = place(permits, profile, home)?;
    let is_made = || folder.join(MARK).exists() && file(login, &folder).symlink_metadata().is_ok();
    (permits.confinement.logs_in || is_made()).then_some((login, folder))
}

/// Puts the login that the agent has just made to use. `false` if it made none.
pub(crate) fn adopt(permits: &Permits, profile: &'static Profile, home: &Home) -> io::Result<bool> {
    let made = place(permits, profile, home);
    let made = made.filter(|(login, folder)| file(login, folder).symlink_metadata().is_ok());
    Ok(made.map(|(_, folder)| fs::write(folder.join(MARK), "")).transpose()?.is_some())
}

fn place(
    permits: &Permits,
    profile: &'static Profile,
    home: &Home,
) -> Option<(&'static Login, PathBuf)> {
    Some((profile.login.as_ref()?, permits.confinement.home.as_ref()?.login_folder(home)?))
}

/// On the host.
pub(crate) fn file(login: &Login, folder: &Path) -> PathBuf {
    folder.join("home").join(login.file)
}

/// Whether a sandboxed agent can do nothing without the gateway's key or a login. A file of
/// `homeFiles`, or a secret in `env`, may serve a provider that we do not know.
pub(crate) fn needs_ours(
    permits: &Permits,
    profile: &Profile,
    env: &BTreeMap<String, String>,
) -> bool {
    let is_secret = |(name, value): (&String, &String)| {
        !value.trim().is_empty()
            && ["KEY", "TOKEN", "CREDENTIALS"].iter().any(|it| name.contains(it))
    };
    profile.key_hint.is_some() && permits.files.home_files.is_empty() && !env.iter().any(is_secret)
}

/// How a sandboxed owner's agent comes by a key or a login.
pub(crate) fn lack(permits: &Permits, profile: &Profile) -> Fault {
    let key = format!("put {} in {}", profile.key_hint.unwrap_or("its key"), permits.key("env"));
    let fix = match profile.login.is_some() && permits.confinement.is_operators {
        true => format!("{key}, or run `ringclaw sandbox login --agent {}`", permits.agent()),
        false => key,
    };
    Fault::new("the agent has no key, and its sandbox cannot use the host's login", fix)
}
