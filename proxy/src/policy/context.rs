//! Who calls and why: all that bears on a session's permits and is not in the config.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{AgentPolicy, Ask, Place, Project, SessionId, SessionKey, StartPoint};

/// It has no `Default`, so that nobody is trusted by omission.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionContext {
    pub launcher: Launcher,
    pub caller: Caller,
    /// Without a key it is the main session, and its branch lasts for one run.
    pub key: Option<SessionKey>,
    /// Only the bot's sessions have a number.
    pub id: Option<SessionId>,
    pub person: Option<Person>,
    pub purpose: Purpose,
    pub folder: FolderKind,
    /// The project that the caller reads, if they are a guest.
    pub project: Option<Project>,
    /// The caller may want to be asked more than the config says.
    pub ask: Ask,
    /// The folder of the files that an owner has sent, which their agent may read.
    pub attachments: Option<PathBuf>,
    /// Where a new branch starts. With none, it starts at `HEAD`.
    pub start_from: Option<StartPoint>,
}

/// What the bot has found out about the folder in which the session works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FolderKind {
    /// Whether the default sandbox works on a branch there, and not in place.
    pub is_in_repository: bool,
    /// Whether chat chose it within a part of the workspace that is read-only in place.
    pub is_in_settings: bool,
}

impl FolderKind {
    /// For a folder that nobody has looked at. A branch refuses to start where there is none to make.
    pub const UNKNOWN: Self = Self { is_in_repository: true, is_in_settings: false };
}

/// What starts the proxy.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Launcher {
    /// The bot does, so an unsandboxed agent is shielded from its tokens.
    Bot,
    /// The user does, from an editor or from a controller of their own.
    User { may_elevate: bool },
}

/// Who calls. Each variant is trusted more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Caller {
    Guest,
    Owner,
    /// The host's own user, whose login and secrets the agent may have.
    Operator,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub channel: String,
    pub id: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Work,
    /// The agent is started before a message that may never come. Its new branch is kept only if one does.
    Ahead,
    /// Doctor opens a session of the real agent, which never gets full access for that.
    Trial,
    /// Doctor has the probe agent try what the policy forbids.
    Proof,
    /// The agent logs in. No gate sees that, so it is sandboxed and has no workspace.
    Login,
}

/// What the gate knows of a caller. `Guest` sorts before `Owner`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Guest,
    Owner,
}

impl SessionContext {
    pub fn new(launcher: Launcher, caller: Caller, key: Option<SessionKey>) -> Self {
        let (id, person, project, attachments, ask) = Default::default();
        Self {
            launcher,
            caller,
            key,
            id,
            person,
            purpose: Purpose::Work,
            folder: FolderKind::UNKNOWN,
            project,
            ask,
            attachments,
            start_from: None,
        }
    }

    /// The main session of a user who sits at the host, as in an editor.
    pub fn at_host(role: Role) -> Self {
        Self::new(Launcher::User { may_elevate: false }, Caller::at_host(role), None)
    }

    pub fn role(&self) -> Role {
        if self.caller == Caller::Guest { Role::Guest } else { Role::Owner }
    }

    /// Only the bot numbers sessions, so another controller's `main:2` is not the main session.
    pub fn is_main(&self, policy: &AgentPolicy) -> bool {
        self.key.as_ref().is_none_or(|SessionKey { agent, place, number }| {
            let names = agent.as_ref().zip(policy.agent.as_ref());
            *place == Place::Main
                && names.is_none_or(|(keyed, ours)| keyed.eq_ignore_ascii_case(ours))
                && (number.is_none() || self.launcher == Launcher::Bot)
        })
    }

    /// Whether doctor runs the session, which then leaves nothing behind.
    pub(crate) fn is_doctors(&self) -> bool {
        matches!(self.purpose, Purpose::Trial | Purpose::Proof)
    }
}

impl Caller {
    /// An owner who sits at the host is the operator.
    pub fn at_host(role: Role) -> Self {
        if role == Role::Guest { Self::Guest } else { Self::Operator }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Guest { "guest" } else { "owner" })
    }
}

#[test]
fn only_an_agents_own_main_key_is_main() {
    let policy = AgentPolicy { agent: Some("a".into()), ..AgentPolicy::default() };
    for (key, is_main) in [
        ("main", true),
        ("agent:A:main", true),
        ("agent:b:main", false),
        ("agent:a:main:x", false),
        ("agent:a:main:2", false),
        ("x:a:main", false),
        ("agent:a:local:group:main:main", false),
    ] {
        let context =
            SessionContext { key: Some(key.into()), ..SessionContext::at_host(Role::Owner) };
        assert_eq!(context.is_main(&policy), is_main, "{key}");
    }
}
