//! Owners once shared their sandbox homes. Each of them now gets what such a home held.
//!
//! One of them gets a link, since an agent's history holds the paths that its home had. The others
//! get a copy, so that nothing which is written from now on is shared.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use ringclaw_proxy::store::{create_private, remove_tree};
use ringclaw_proxy::{
    Caller, Home, Launcher, Permits, Person, SessionContext, SessionKey, programs,
};
use serde::Deserialize;

use crate::Config;

/// Marks a home that has been divided, so that an owner who comes later gets none of it. It lies
/// beside the private home, beyond the agent's reach.
const DONE: &str = "divided";

/// As much of `sessions.json` as both of its versions have.
#[derive(Default, Deserialize)]
struct Sessions {
    sessions: Vec<Session>,
}

#[derive(Deserialize)]
struct Session {
    #[serde(alias = "conversation")]
    name: String,
    #[serde(default)]
    sender: String,
    role: String,
}

/// An owner's session, as far as it bears on a home.
struct User {
    old: String,
    /// The operator has none here, since their name follows from the old one.
    new: Option<String>,
    /// If the config chose the preset, the operator's home was apart already.
    has_preset: bool,
}

pub(super) fn divide(home: &Home, config: &Config) {
    if let Err(error) = try_divide(home, config) {
        tracing::warn!(%error, "cannot divide the homes in sandboxes/; the next start tries again");
    }
}

fn try_divide(home: &Home, config: &Config) -> io::Result<()> {
    let all = home.sandboxes();
    if undivided(&all).is_empty() {
        return Ok(());
    }
    // An editor's proxy may start at the same moment as the bot.
    let turn = File::open(&all)?;
    turn.lock()?;
    let (names, users) = (undivided(&all), users(home, config));
    for old in &names {
        let users = Vec::from_iter(users.iter().filter(|user| user.old == *old));
        let others = BTreeSet::from_iter(users.iter().filter_map(|user| user.new.clone()));
        let operators = format!("operator.{old}");
        let was_operators = match users.is_empty() {
            true => !all.join(&operators).exists(),
            false => users.iter().any(|user| !user.has_preset),
        };
        // Since their login, the operator has used the login's home and no other.
        let was_operators = was_operators && !all.join(&operators).join("login").exists();
        let mut heirs = Vec::from_iter(others);
        // The bot never used it, so a controller's owners may have.
        heirs.extend(users.is_empty().then(|| format!("owner.{old}")));
        if was_operators {
            let is_first = users.is_empty() || users.iter().any(|user| user.new.is_none());
            heirs.insert(if is_first { 0 } else { heirs.len() }, operators);
        }
        let heirs = Vec::from_iter(heirs.iter().map(|name| all.join(name)));
        let linked = heirs.iter().find(|heir| heir.is_symlink() || !heir.exists());
        for heir in heirs.iter().filter(|heir| Some(*heir) != linked && !heir.is_symlink()) {
            copy(&all.join(old), heir)?;
        }
        // The link comes last, so that no copy can hold what its owner writes afterwards.
        if let Some(heir) = linked.filter(|heir| !heir.is_symlink()) {
            symlink(old, heir)?;
        }
    }
    // Two names may lead to one folder, so none is marked until all are done.
    names.iter().try_for_each(|old| fs::write(all.join(old).join(DONE), ""))
}

fn undivided(all: &Path) -> Vec<String> {
    let entries = fs::read_dir(all).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let was_shared = |name: &String| {
        name == "shared" || name.starts_with("agent.") || name.starts_with("session.")
    };
    let is_left = |name: &String| all.join(name).is_dir() && !all.join(name).join(DONE).exists();
    names.filter(was_shared).filter(is_left).collect()
}

fn users(home: &Home, config: &Config) -> Vec<User> {
    let stored = fs::read(home.sessions()).unwrap_or_default();
    let Sessions { sessions } = serde_json::from_slice(&stored).unwrap_or_default();
    let user = |Session { name, sender, .. }: Session| {
        let key = SessionKey::from(&*name);
        let policy = config.agents.find(key.agent.as_deref()?)?.policy.clone();
        // The main key names no channel. It is the operator's, unless a channel has none.
        let channel = key.chat().map(|place| &*place.channel).or(config.channel_without_operator());
        let channel = channel.filter(|_| sender != "operator").map(String::from);
        let person = Person { channel: channel.clone().unwrap_or_default(), id: sender };
        let context = SessionContext {
            person: Some(person),
            ..SessionContext::new(Launcher::Bot, Caller::Owner, Some(key))
        };
        let permits = Permits::of(&policy, &[], &context);
        let new = permits.home_name()?;
        let old = new.splitn(3, '+').nth(2)?.into();
        let has_preset = permits.has_preset() && permits.default_sandbox_key().is_none();
        Some(User { old, new: channel.map(|_| new), has_preset })
    };
    sessions.into_iter().filter(|session| session.role == "owner").filter_map(user).collect()
}

/// Adds what `to` lacks. Agents have written both folders, so no link in either is followed.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let draft = to.join("copying");
    remove_tree(&draft)?;
    create_private(&draft)?;
    let parts = ["home", "scratch"].map(|part| from.join(part));
    let parts = Vec::from_iter(parts.into_iter().filter(|part| part.exists()));
    let copied =
        programs::command("cp")?.args(["-R", "-P", "-p"]).args(&parts).arg(&draft).output()?;
    if !copied.status.success() && !parts.is_empty() {
        // An agent can leave a file that cannot be read, which must not cost the rest.
        tracing::warn!(?from, ?to, "some files of a sandbox's home could not be copied");
    }
    move_missing(&draft, to);
    remove_tree(&draft)
}

fn move_missing(from: &Path, to: &Path) {
    let mut folders = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = folders.pop() {
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            let target = to.join(entry.file_name());
            match target.symlink_metadata() {
                Err(_) => _ = fs::rename(entry.path(), target),
                Ok(found) if found.is_dir() && entry.file_type().is_ok_and(|it| it.is_dir()) => {
                    folders.push((entry.path(), target));
                }
                Ok(_) => {}
            }
        }
    }
}
