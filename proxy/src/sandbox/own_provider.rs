//! Refuses a sandbox that would call the usual provider, where the user's settings choose another.
//!
//! Those settings stay outside, so the project and the other provider's key would go astray.

use super::copies::Copies;
use super::environment::Key;
use super::imported_settings::parse;
use super::logins;
use super::plan::SandboxRequest;
use crate::fault::Fault;
use crate::launch::{Launch, Occupant};
use crate::profile::{Cloud, Endpoint, Provider};

impl SandboxRequest<'_> {
    pub(super) fn check_provider(
        &self,
        launch: &Launch,
        keys: &[Key],
        has_login: bool,
    ) -> Result<(), Fault> {
        let Self { permits, profile, .. } = *self;
        let is_on = |it: &Cloud| launch.env.get(it.switch).is_some_and(|it| Cloud::is_on(it));
        let calls_cloud = permits.confinement.has_credentials
            && profile.clouds.iter().any(is_on)
            && keys.iter().all(|key| profile.providers.contains(&key.provider));
        let Some(real_home) = std::env::home_dir().filter(|_| !calls_cloud) else { return Ok(()) };
        let goes_astray = |it: &Endpoint| self.goes_astray(it.provider, launch, keys, has_login);
        for name in profile.user.files {
            // The agent then reads the user's own file, and obeys it.
            let mut copied = permits.files.home_files.iter();
            if copied.any(|it| real_home.join(name).starts_with(real_home.join(it))) {
                continue;
            }
            let path = profile.user.on_host(name, &real_home);
            let Ok(text) = Copies::new(self.home, Vec::new(), true).text(&path) else { continue };
            let file = path.display();
            let endpoints = match parse(name, &text) {
                Ok(all) => (profile.user.endpoints)(&all),
                Err(why) if Endpoint::may_be_in(&text) => {
                    let cause = format!("{file} may choose a model provider, and it {why}");
                    return Err(Fault::new(cause, "mend that file"));
                }
                Err(_) => continue,
            };
            if let Some(Endpoint { setting, provider }) = endpoints.into_iter().find(goes_astray) {
                let cause = format!(
                    "{setting} in {file} chooses another provider, and the sandbox would call {} instead",
                    provider.name()
                );
                return Err(Fault::new(cause, self.how_to_choose(provider, has_login)));
            }
        }
        Ok(())
    }

    /// Whether calls would go to the provider's usual address, though the config does not say so.
    fn goes_astray(
        &self,
        provider: Provider,
        launch: &Launch,
        keys: &[Key],
        has_login: bool,
    ) -> bool {
        let variable = provider.base_variable();
        let configured = launch.env.get(variable).filter(|base| !base.trim().is_empty());
        if has_login {
            let is_chosen = configured.is_some_and(|base| provider.is_usual_base(base));
            return self.profile.providers.contains(&provider) && !is_chosen;
        }
        let is_usual = match keys.iter().find(|key| key.provider == provider) {
            Some(key) => provider.is_usual_base(key.base.as_str()),
            // The usual advice would have the user put the other provider's key in this one's place.
            None => {
                keys.is_empty()
                    && launch.occupant == Occupant::Agent
                    && launch.var(variable).is_none()
                    && logins::needs_ours(self.permits, self.profile, &launch.env)
            }
        };
        is_usual && configured.is_none()
    }

    fn how_to_choose(&self, provider: Provider, has_login: bool) -> String {
        let (base, env) = (provider.base_variable(), self.permits.key("env"));
        let key = provider.key_variables().first().copied().unwrap_or_default();
        let first = if has_login { "remove the sandbox's login, and " } else { "" };
        format!(
            "{first}put that provider's address in {base} and its key in {key}, in {env}; or set {base} there to {}",
            provider.default_base(None)
        )
    }
}
