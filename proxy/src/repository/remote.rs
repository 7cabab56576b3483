//! The remote to which a repository's branches are pushed.

use std::path::Path;
use std::time::Duration;

use super::git::GitError;
use super::host::HostRepository;

/// How long each exchange with a remote may take.
pub(super) const EXCHANGE_LIMIT: Duration = Duration::from_secs(2 * 60);

/// It has no `Debug`, because its address may hold a token.
#[derive(Clone, PartialEq)]
pub struct Remote {
    pub name: String,
    pub url: String,
}

#[derive(Debug, thiserror::Error)]
pub enum NoRemote {
    #[error("the repository has no remote to push to; add one, or set git's remote.pushDefault")]
    None,
    #[error("git cannot read the repository's remotes; run `git remote -v` there on the host")]
    Git(#[from] GitError),
}

impl Remote {
    /// The one that a plain `git push` on the host would choose. It blocks.
    pub fn of(repository: &Path) -> Result<Self, NoRemote> {
        Self::of_host(&HostRepository::around(repository)?)
    }

    pub(super) fn of_host(host: &HostRepository) -> Result<Self, NoRemote> {
        let all = host.git().line(&["remote"])?;
        let current = host.git().line(&["branch", "--show-current"])?;
        let keys = [
            format!("branch.{current}.pushremote"),
            "remote.pushdefault".into(),
            format!("branch.{current}.remote"),
        ];
        let settings = host.settings()?;
        let named = keys.iter().filter_map(|key| settings.get(key).map(String::from));
        // `all` is a remote's name if there is just one.
        let mut choices = named.chain(["origin".into(), all.clone()]);
        let name =
            choices.find(|choice| all.lines().any(|name| name == choice)).ok_or(NoRemote::None)?;
        let url = host.git().line(&["remote", "get-url", "--push", "--", &name])?;
        // An `insteadOf` may lead to a copy on this machine, and then only the written address names a server.
        let is_local = !url.contains(':') || url.starts_with("file:");
        let written = settings.get(&format!("remote.{name}.url")).filter(|_| is_local);
        Ok(Self { url: written.map_or(url, Into::into), name })
    }

    /// Its address, as it may be shown or stored.
    pub fn address(&self) -> String {
        without_credentials(&self.url)
    }
}

/// A remote's address may hold a token, before an `@`.
pub(super) fn without_credentials(text: &str) -> String {
    let strip = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let authority = rest.split('/').next()?;
        Some(format!("{scheme}://{}", rest.get(authority.rfind('@')? + 1..)?))
    };
    text.split(' ').map(|word| strip(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_token_in_an_address_is_not_repeated() {
        let said = "cannot reach 'https://me:t@ken@host/a@b' or git@host:a";
        assert_eq!(without_credentials(said), "cannot reach 'https://host/a@b' or git@host:a");
    }
}
