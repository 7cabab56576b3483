//! `/reload`: all of the new config, or none of it.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};

use super::Bot;
use super::agents::Lineup;
use super::elevating::gates;
use crate::audit::Record;
use crate::channels::{Channel, Post};
use crate::conversation::Key;
use crate::roster::Roster;
use crate::trust::{Standing, Trust};
use crate::{Config, lock, workspace};

/// A channel, and whom the new config trusts there.
type Renewal = (Arc<dyn Channel>, Trust);

impl Bot {
    /// Puts a channel under `/reload`, unless one has replaced the roster that its trust is from.
    pub(crate) async fn attach(&self, channel: &Arc<dyn Channel>, roster: &Arc<Roster>) -> bool {
        let mut channels = self.reloadable.lock().await;
        let current = Arc::ptr_eq(roster, &self.roster());
        channels.extend(current.then(|| Arc::clone(channel)));
        current
    }

    /// Returns once every agent that the new config does not allow has gone.
    pub(super) async fn reload(&self, by: &str) -> Post {
        let channels = self.reloadable.lock().await;
        let (roster, renewals) = match self.prepare(&channels).await {
            Ok(prepared) => prepared,
            Err(why) => return Post::failure(format!("The old config stays in force: {why}")),
        };
        let mut lines = vec!["Config reloaded.".to_owned()];
        lines.extend(roster.config.warnings.iter().map(|warning| format!("Warning: {warning}")));
        let waiting = roster.config.fixed_at_start(&self.first_roster.config).join(", ");
        lines.extend((!waiting.is_empty()).then(|| format!("Restart the bot for: {waiting}.")));
        let ended = self.apply(roster, renewals).await;
        self.launcher.audit.record(Record::ConfigReloaded { by, ended });
        lines.extend((ended > 0).then(|| format!("Conversations ended: {ended}.")));
        Post::plain(lines.join("\n"))
    }

    async fn prepare(
        &self,
        channels: &[Arc<dyn Channel>],
    ) -> Result<(Roster, Vec<Renewal>), Box<dyn std::error::Error + Send + Sync>> {
        let home = &self.launcher.home;
        // No file would mean the defaults, and so nobody left to send the next `/reload`.
        if !home.config().is_file() {
            return Err("config.json is missing".into());
        }
        let roster = Roster::new(home, Config::load(home)?)?;
        self.launcher.secrets.learn(&roster);
        let trusts = channels.iter().map(|channel| channel.trust_under(&roster.config));
        let trusts = try_join_all(trusts).await?;
        Ok((roster, channels.iter().cloned().zip(trusts).collect()))
    }

    /// Everything changes before the first wait, so no message meets half of each config.
    async fn apply(&self, roster: Roster, renewals: Vec<Renewal>) -> usize {
        let demoted = |key: &Key| {
            renewals.iter().filter(|(channel, _)| channel.name() == key.channel).any(
                |(channel, new)| {
                    let now = new.hears(&key.sender, &key.chat);
                    now.map(Standing::role) != Some(key.role)
                        || now < lock(channel.trust()).hears(&key.sender, &key.chat)
                },
            )
        };
        let lowering = self.end_elevations("a reload", |holder| {
            let recipe = roster.find(&holder.agent).and_then(Result::ok);
            demoted(&holder.key)
                || recipe.is_none_or(|new| gates(&new.agent.policy, holder).is_err())
        });
        let ending = {
            let (mut lineup, mut new) = (lock(&self.lineup), Lineup::new(roster));
            new.folders = std::mem::take(&mut lineup.folders);
            new.folders.retain(|key, folder| {
                !demoted(key)
                    && workspace::check(folder, &new.roster.config, &self.launcher.home).is_ok()
            });
            *lineup = new;
            lock(&self.conversations).end_if(|key, identity| {
                let mut recipes = lineup.roster.usable().map(|(_, new)| lineup.place(new, key));
                demoted(key) || !recipes.any(|recipe| recipe == identity.recipe)
            })
        };
        let mut losers = HashSet::new();
        for (channel, new) in renewals {
            let mut trust = lock(channel.trust());
            losers.extend(trust.lost_in(&new));
            *trust = new;
        }
        for challenge in self.challenges() {
            if losers.contains(&challenge.requester_id) {
                self.withdraw(&challenge.id);
            }
        }
        lowering.await;
        join_all(ending).await.len()
    }
}
