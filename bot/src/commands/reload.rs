//! `/reload`: all of the new config, or none of it.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use ringclaw_proxy::config::Problem;
use ringclaw_proxy::explain::{Case, Explanation};
use ringclaw_proxy::secrets::Secrets;
use ringclaw_proxy::{Caller, ChatKind, ChatPlace, Home, Role, SessionContext, SessionKey};

use crate::agents::AgentSelection;
use crate::agents::folders;
use crate::agents::{AgentCatalog, AgentSpec};
use crate::approvals::Approvals;
use crate::audit::{Audit, Record};
use crate::authority::Event;
use crate::channels::{Channel, Channels, Chat, Post, Standing, Trust};
use crate::config::Config;
use crate::identity::{Sender, Session};
use crate::lock;
use crate::sessions::{Access, Sessions, Unknown};
use crate::words::Fault;

const DEMOTED: &str = "your role in this chat has changed";

/// A channel whose trust comes from the config.
pub(crate) trait Reloadable: Channel {
    /// Builds the trust from cached ids. It makes no call, so that removing someone never waits.
    fn trust_under(&self, config: &Config) -> io::Result<Trust>;

    /// The new config is in force, and may list people who have yet to be looked up.
    fn reloaded(&self);
}

pub(crate) struct Reloader {
    pub(crate) home: Home,
    /// The path of `ringclaw-proxy`.
    pub(crate) proxy: PathBuf,
    /// What the bot started with, some of which a reload cannot change.
    pub(crate) first: Arc<AgentCatalog>,
    /// The channels under `/reload`. The lock is held for the whole of a reload.
    pub(crate) attached: tokio::sync::Mutex<Vec<Arc<dyn Reloadable>>>,
    pub(crate) channels: Arc<Channels>,
    pub(crate) selection: Arc<AgentSelection>,
    pub(crate) secrets: Arc<Secrets>,
}

/// Why the old config stays in force.
#[derive(Debug, thiserror::Error)]
enum Unfit {
    #[error("config.json is missing")]
    Missing,
    #[error("config.json is empty; put its settings back")]
    Empty,
    #[error(transparent)]
    Invalid(#[from] Problem),
    #[error(transparent)]
    Agent(#[from] Fault),
    #[error("the sandbox of agent {agent} cannot start: {why}")]
    Sandbox { agent: String, why: String },
    #[error(
        "the new one would not let you reload again. If you mean that, run `ringclaw chat /reload` \
         on the host."
    )]
    Lockout,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A config that has passed every check.
struct Prepared {
    catalog: Arc<AgentCatalog>,
    /// Each channel, and whom the new config trusts there.
    trusts: Vec<(Arc<dyn Reloadable>, Trust)>,
    warnings: Vec<String>,
}

impl Reloader {
    /// Puts a channel under `/reload`, unless a reload has replaced the catalog that its trust came
    /// from.
    pub(crate) async fn attach(
        &self,
        channel: Arc<dyn Reloadable>,
        catalog: &Arc<AgentCatalog>,
    ) -> bool {
        let mut attached = self.attached.lock().await;
        let current = Arc::ptr_eq(catalog, &self.selection.catalog());
        attached.extend(current.then_some(channel));
        current
    }

    /// Returns once every agent that the new config does not allow has gone.
    pub(crate) async fn reload(
        &self,
        by: &Sender,
        approvals: &Approvals,
        sessions: &Mutex<Sessions>,
        audit: &Audit,
    ) -> Post {
        let attached = self.attached.lock().await;
        let prepared = match self.prepare(by, &attached).await {
            Ok(prepared) => prepared,
            Err(why) => {
                return Post::failure(format!("The old config stays in force: {}", by.detail(why)));
            }
        };
        let mut lines = vec!["Config reloaded.".to_owned()];
        lines.extend(
            prepared.warnings.iter().map(|warning| format!("Warning: {}", by.detail(warning))),
        );
        let waiting = prepared.catalog.config.fixed_at_start(&self.first.config).join(", ");
        lines.extend((!waiting.is_empty()).then(|| format!("Restart the bot for: {waiting}.")));
        let ended = self.apply(prepared, approvals, sessions).await;
        self.sweep(sessions).await;
        audit.record(Record::ConfigReloaded { by: &by.id, ended });
        lines.extend((ended > 0).then(|| format!("Conversations ended: {ended}.")));
        Post::plain(lines.join("\n"))
    }

    /// Applies what a channel has learned from its directory. `former` are the people who have lost
    /// an address.
    pub(crate) async fn renew_trust(
        &self,
        channel: &dyn Reloadable,
        former: &HashSet<String>,
        approvals: &Approvals,
        sessions: &Mutex<Sessions>,
        audit: &Audit,
    ) {
        let _no_reload = self.attached.lock().await;
        // This cannot fail for the config in force, which has passed the same check.
        let Ok(new) = channel.trust_under(&self.selection.catalog().config) else { return };
        lock(channel.trust()).forget_newcomers(former);
        let old = lock(channel.trust()).replace_with(new);
        if !lock(channel.trust()).takes_from(&old) {
            return;
        }
        let demotes = |sender: &Sender| is_demoted(sender, channel, &old);
        let bars_elevation = |_: &Session| false;
        let lowered =
            approvals.apply(Event::Reloaded { demotes: &demotes, bars_elevation: &bars_elevation });
        let ending = lock(sessions).reload(|spec| match demotes(&spec.session.sender) {
            true => Err(DEMOTED),
            false => Ok(Arc::clone(&spec.agent)),
        });
        lowered.await;
        let ended = join_all(ending).await.len();
        self.sweep(sessions).await;
        audit.record(Record::ConfigReloaded { by: "directory", ended });
    }

    /// Removes the homes and sessions of guests whom the current config no longer allows them.
    pub(crate) async fn sweep(&self, sessions: &Mutex<Sessions>) {
        let (channels, selection) = (Arc::clone(&self.channels), Arc::clone(&self.selection));
        let sweep = lock(sessions).sweep(move |key| {
            let ChatPlace { channel, kind, chat: id, sender, .. } = key.chat().ok_or(Unknown)?;
            let chat = Chat { id: id.clone(), direct: *kind == ChatKind::Direct };
            let channel = channels.named(channel).ok_or(Unknown)?;
            let trust = lock(channel.trust());
            let standing = trust.hears(sender, &chat);
            // They may be a guest whose address the directory has yet to answer for.
            if standing.is_none() && trust.unresolved.is_some() {
                return Err(Unknown);
            }
            drop(trust);
            let catalog = selection.catalog();
            let project = catalog.config.project_of(id).filter(|project| project.guests_read);
            Ok((standing == Some(Standing::Guest)).then(|| Access::to(project)))
        });
        _ = sweep.await;
    }

    async fn prepare(
        &self,
        by: &Sender,
        attached: &[Arc<dyn Reloadable>],
    ) -> Result<Prepared, Unfit> {
        // Whatever the bot saves from here on is missing from the config that we read, so it is
        // kept across the reload.
        self.selection.begin_reload();
        attached.iter().for_each(|channel| lock(channel.trust()).begin_reload());
        check_written(&self.home)?;
        let catalog = Arc::new(AgentCatalog::new(&self.home, Config::load(&self.home)?)?);
        self.secrets.learn(catalog.secrets());

        let (old, new) = (self.selection.catalog(), Arc::clone(&catalog));
        let default = self.selection.default_agent();
        let (home, proxy) = (self.home.clone(), self.proxy.clone());
        // A trial of a sandbox runs a program and waits for it.
        let tried =
            tokio::task::spawn_blocking(move || try_sandboxes(&old, &default, &new, &home, &proxy));
        let mut warnings = tried.await.map_err(io::Error::other)??;
        warnings.extend(catalog.config.warnings.iter().map(Problem::to_string));
        warnings.extend(catalog.idle_entries());

        let trusts =
            attached.iter().map(|it| Ok((Arc::clone(it), it.trust_under(&catalog.config)?)));
        let trusts: Vec<_> = trusts.collect::<io::Result<_>>()?;
        let theirs = trusts.iter().find(|(channel, _)| channel.name() == by.channel);
        if theirs.is_some_and(|(_, trust)| !trust.is_operator(&by.id)) {
            return Err(Unfit::Lockout);
        }
        Ok(Prepared { catalog, trusts, warnings })
    }

    /// Makes every change before the first wait, so that no message sees a mix of both configs.
    async fn apply(
        &self,
        Prepared { catalog, trusts, .. }: Prepared,
        approvals: &Approvals,
        sessions: &Mutex<Sessions>,
    ) -> usize {
        let renew = |(channel, new): (Arc<dyn Reloadable>, Trust)| {
            let old = lock(channel.trust()).replace_with(new);
            (channel, old)
        };
        let renewed: Vec<_> = trusts.into_iter().map(renew).collect();
        let demotes = |sender: &Sender| {
            renewed.iter().any(|(channel, old)| is_demoted(sender, &**channel, old))
        };
        let bars_elevation = |session: &Session| {
            let new = catalog.find(&session.agent).and_then(Result::ok);
            new.is_none_or(|new| !new.permits(&session.context()).is_elevatable())
        };
        let lowered =
            approvals.apply(Event::Reloaded { demotes: &demotes, bars_elevation: &bars_elevation });
        self.selection.replace(Arc::clone(&catalog));
        lock(sessions).discard_ahead();
        let ending = lock(sessions).reload(|spec| {
            let (sender, folder) = (&spec.session.sender, &spec.session.folder);
            if demotes(sender) {
                return Err(DEMOTED);
            }
            let new = catalog.find(&spec.agent.agent.name).and_then(Result::ok);
            let new = new.ok_or("it no longer offers this agent")?;
            let theirs = self.selection.in_chat_of(sender, new);
            match () {
                () if spec.throw_away => Ok(Arc::clone(new)),
                () if theirs.workspace != *folder && sender.role == Role::Owner => {
                    let is_allowed = catalog.allows_folder(folder, &self.home);
                    let theirs = is_allowed.then(|| theirs.in_folder(folder.clone()));
                    theirs.ok_or("it no longer allows this folder")
                }
                () => Ok(theirs),
            }
        });
        renewed.iter().for_each(|(channel, _)| channel.reloaded());
        lowered.await;
        join_all(ending).await.len()
    }
}

/// Whether the sender's standing in this channel differs from what it was under `old`.
fn is_demoted(sender: &Sender, channel: &dyn Reloadable, old: &Trust) -> bool {
    let (Sender { chat, id, role, is_sole_operator, .. }, trust) = (sender, lock(channel.trust()));
    let now = trust.hears(id, chat);
    channel.name() == sender.channel
        && (now.map(Standing::role) != Some(*role)
            || now < old.hears(id, chat)
            || (*is_sole_operator && !trust.is_sole_operator(id)))
}

/// Refuses a missing or empty config, which would reset every key. An editor or a full disk causes
/// that, and nobody means it.
fn check_written(home: &Home) -> Result<(), Unfit> {
    if !home.config().is_file() {
        return Err(Unfit::Missing);
    }
    // If it cannot be read or parsed, loading it says why.
    let Ok(text) = std::fs::read_to_string(home.config()) else { return Ok(()) };
    let root = CstRootNode::parse(text.trim_start_matches('\u{feff}'), &ParseOptions::default());
    let bare =
        |root: CstRootNode| root.object_value().is_none_or(|all| all.properties().is_empty());
    if root.is_ok_and(bare) { Err(Unfit::Empty) } else { Ok(()) }
}

/// Refuses a config that breaks an owner's sandbox, or makes an agent with a broken one the
/// default. Other failures are warnings: a sandbox that was already broken, or that only turns
/// guests away, must not block a reload that takes access away.
fn try_sandboxes(
    old: &AgentCatalog,
    old_default: &AgentSpec,
    new: &AgentCatalog,
    home: &Home,
    proxy: &std::path::Path,
) -> Result<Vec<String>, Unfit> {
    let refusal = |spec: &AgentSpec, role, session: &SessionKey| {
        let workspace = &spec.workspace.canonicalize().unwrap_or_else(|_| spec.workspace.clone());
        let (policy, command) = (&spec.agent.policy, &spec.command());
        let context = SessionContext {
            key: Some(session.clone()),
            ..folders::main_session(Caller::at_host(role), home, workspace)
        };
        Explanation::of(&Case { policy, command, context, home, workspace, proxy }).sandbox.refusal
    };
    let mut warnings = Vec::new();
    for (name, spec) in new.usable() {
        let before = old.find(name).and_then(Result::ok);
        let becomes_default =
            spec.agent.name == new.default.agent.name && spec.agent.name != old_default.agent.name;
        if before == Some(spec) && !becomes_default {
            continue;
        }
        let in_group = SessionKey::named(name, "reload");
        let main = SessionKey::main(name);
        for (role, key) in
            [(Role::Owner, &main), (Role::Owner, &in_group), (Role::Guest, &in_group)]
        {
            let Some(why) = refusal(spec, role, key) else { continue };
            match (role, before.map(|before| refusal(before, role, key).is_none())) {
                (Role::Owner, worked) if becomes_default || worked == Some(true) => {
                    return Err(Unfit::Sandbox { agent: name.into(), why });
                }
                (Role::Owner, _) => warnings.push(format!("agent {name} cannot start: {why}")),
                (Role::Guest, Some(true)) => {
                    warnings.push(format!("agent {name} now turns guests away: {why}"));
                }
                (Role::Guest, _) => {}
            }
        }
    }
    warnings.dedup();
    Ok(warnings)
}
