//! The operator's login, which the agent makes and keeps in a private home. We never open it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::environment;
use crate::fault::Fault;
use crate::launch::Launch;
use crate::profile::{Login, Profile, Provider};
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

/// Warns if the operator's subscription could serve this session, and it is someone else's.
pub(crate) fn lent_subscription(
    permits: &Permits,
    profile: &Profile,
    launch: &Launch,
    sandboxed: bool,
) -> Option<Fault> {
    if permits.confinement.is_operators {
        return None;
    }
    let keys = environment::find_keys(profile, launch).ok()?;
    let token = keys.iter().find(|key| key.variable == Provider::SUBSCRIPTION_TOKEN);
    let is_copied = |login: &Login| {
        let real_home = std::env::home_dir().unwrap_or_default();
        let mut copied = permits.files.home_files.iter();
        copied.any(|name| real_home.join(login.file).starts_with(real_home.join(name)))
    };
    let source = match (token, &profile.login) {
        (Some(token), _) => token.variable,
        (None, Some(_)) if keys.is_empty() && !sandboxed => "the host's login",
        (None, Some(login)) if keys.is_empty() && is_copied(login) => "the login in homeFiles",
        _ => return None,
    };
    let who = if permits.confinement.has_credentials { "another owner" } else { "a guest" };
    Some(Fault::new(
        format!("{source} would serve {who}, and a subscription is for its subscriber alone"),
        format!("put {} in {}", profile.key_hint?, permits.key("env")),
    ))
}
