//! From a remote to its forge.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ringclaw_proxy::secrets::Secrets;

use super::api::Api;
use super::careful::Careful;
use super::gitea::Gitea;
use super::github::GitHub;
use super::gitlab::GitLab;
use super::http::Http;
use super::remote::{Remote, decoded};
use super::settings::{Entry, Kind, Settings};
use super::site::Site;
use super::token::Token;
use super::{Error, Forge};
use crate::lock;

/// How many repositories' clients are kept.
const MAX_KEPT: usize = 256;

/// The forges that the bot has reached. It makes no call and runs no program until it is asked for one.
pub(crate) struct Forges {
    http: Arc<Http>,
    /// The oldest comes first.
    kept: Mutex<VecDeque<(Key, Arc<dyn Forge>)>>,
}

/// A repository's own config may choose its credential helper, so its folder counts too.
#[derive(PartialEq)]
struct Key {
    remote: String,
    repository: PathBuf,
    entry: Entry,
}

impl Forges {
    /// `secrets` learns each token that is found.
    pub(crate) fn new(secrets: Arc<Secrets>) -> Self {
        Self { http: Arc::new(Http::new(secrets)), kept: Mutex::default() }
    }

    /// The forge of a remote's address, as git has it in the user's `repository`.
    pub(crate) async fn of(
        &self,
        remote: &str,
        repository: &Path,
        settings: &Settings,
    ) -> Result<Arc<dyn Forge>, Error> {
        let parsed = Remote::parse(remote)?;
        let entry = settings.of(&parsed);
        let key = Key { remote: remote.into(), repository: repository.into(), entry };
        if let Some((_, forge)) = lock(&self.kept).iter().find(|(known, _)| *known == key) {
            return Ok(Arc::clone(forge));
        }
        let forge = self.reach(&parsed, &key).await?;
        let mut kept = lock(&self.kept);
        kept.retain(|(known, _)| (&*known.remote, &*known.repository) != (remote, repository));
        if kept.len() == MAX_KEPT {
            kept.pop_front();
        }
        kept.push_back((key, Arc::clone(&forge)));
        Ok(forge)
    }

    /// How many requests it has sent to all forges.
    pub(crate) fn calls(&self) -> u64 {
        self.http.calls()
    }

    async fn reach(&self, remote: &Remote, key: &Key) -> Result<Arc<dyn Forge>, Error> {
        let secrets = Arc::clone(&self.http.secrets);
        secrets.learn(remote.login.iter().flat_map(|login| [login.clone(), decoded(login)]));
        let site = Site::find(remote, &key.entry, &self.http).await?;
        let token = Token::new(remote, &key.entry, &site, &key.repository, secrets);
        // The user hears of a missing token before anything is pushed.
        token.get().await?;
        let api = Api { http: Arc::clone(&self.http), site, token };
        Ok(match api.site.kind {
            Kind::GitHub => Arc::new(Careful::new(GitHub(api))),
            Kind::GitLab => Arc::new(Careful::new(GitLab(api))),
            Kind::Gitea | Kind::Forgejo => Arc::new(Careful::new(Gitea::new(api))),
        })
    }
}
