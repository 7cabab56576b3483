//! The chat commands: one table that both `/help` and the check read.

use std::sync::Arc;
use std::time::Duration;

use ringclaw_proxy::Ask;
use ringclaw_proxy::control::Level;

use super::answers::{self, Numbered};
use super::changes;
use super::cron::Order;
use super::elevated::read_level;
use super::summarize::Scope;
use crate::authority::elevations::Exec;
use crate::authority::grant;
use crate::channels::{Post, Standing};
use crate::checkpoint::Request;
use crate::conversation::Steer;
use crate::duration;
use crate::fault::Fault;
use crate::roster::{AgentSpec, Roster};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Help,
    Status,
    Stop,
    New,
    Switch(String),
    Cwd(String),
    Changes(Request),
    Answer(Numbered),
    /// With no level, it shows the current one.
    Ask(Option<Ask>),
    Get(String),
    Reload,
    Push,
    /// With the text to send once that is done, if any.
    Steer(Steer, String),
    Cron(Order),
    Summarize(Scope),
    /// With no level, it shows the current one.
    Elevated(Option<Level>),
    Exec(Exec),
    FullAccessStatus,
    FullAccessGrant(Duration),
    FullAccessRevoke,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("Only an owner can use /{0}.")]
    OwnerOnly(&'static str),
    #[error("Only the operator can use /{0}.")]
    OperatorOnly(&'static str),
    #[error("/{0} works only in your direct chat with the bot. Send it there.")]
    DirectOnly(&'static str),
    #[error(
        "Approvals are not accepted in chat. Run on the host: `ringclaw approval ID`, or \
         `ringclaw approval deny ID`."
    )]
    HostOnly,
    #[error("There is no such command. /help lists yours.")]
    Unknown,
    #[error("That agent cannot be used: {0}.")]
    Agent(Fault),
    #[error("That agent cannot be used: the operator has to set it up.")]
    AgentNotSetUp,
    #[error("Usage: {0}")]
    Usage(&'static str),
    #[error("That is not a duration. Give a second or more, with a unit: 30m, 1h30m or 7d.")]
    Duration,
}

/// Kept from agents, and no command either.
const APPROVAL: &str = "approval";

/// The commands that win over an agent of the same name. Never add to it: a newer command gives way,
/// so that a config which already has such an agent keeps its meaning.
const RESERVED: &[&str] = &[
    "help",
    "status",
    "info",
    "stop",
    "new",
    "clear",
    "cwd",
    "reload",
    "cron",
    "summarize",
    "summarise",
    "elevated",
    "elev",
    "exec",
    "full-access",
    APPROVAL,
];

struct Entry {
    name: &'static str,
    alias: Option<&'static str>,
    usage: &'static str,
    does: &'static str,
    who: Who,
    /// Reads what follows the name, as it was typed.
    parse: fn(&Entry, &str) -> Result<Command, CommandError>,
}

enum Who {
    Anyone,
    Owner,
    Operator,
    OperatorInDirectChat,
}

const SWITCH: Entry = Entry {
    name: "NAME",
    alias: None,
    usage: "/NAME",
    does: "make that agent the default",
    who: Who::Operator,
    parse: |_, name| Ok(Command::Switch(name.into())),
};

const TABLE: &[Entry] = &[
    Entry {
        name: "help",
        alias: None,
        usage: "/help",
        does: "what you can do here",
        who: Who::Anyone,
        parse: |_, _| Ok(Command::Help),
    },
    Entry {
        name: "status",
        alias: Some("info"),
        usage: "/status",
        does: "your agent, role, mode and sandbox",
        who: Who::Anyone,
        parse: |_, _| Ok(Command::Status),
    },
    Entry {
        name: "stop",
        alias: None,
        usage: "/stop",
        does: "cancel your turn and what you have queued",
        who: Who::Anyone,
        parse: |_, _| Ok(Command::Stop),
    },
    Entry {
        name: "new",
        alias: Some("clear"),
        usage: "/new",
        does: "start a fresh session",
        who: Who::Operator,
        // Words after it were probably meant for the agent, and would be lost with the session.
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::New),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    // In capitals, these two match nothing that is typed: an agent's name stands for them.
    Entry {
        name: "NAME TEXT",
        alias: None,
        usage: "/NAME text",
        does: "send to that agent",
        who: Who::Anyone,
        parse: |_, _| Err(CommandError::Unknown),
    },
    SWITCH,
    Entry {
        name: "cwd",
        alias: None,
        usage: "/cwd [path]",
        does: "show or change your folder in this chat",
        who: Who::Operator,
        parse: |_, path| Ok(Command::Cwd(path.into())),
    },
    Entry {
        name: "diff",
        alias: None,
        usage: "/diff [all | path]",
        does: "show what the last turn changed, or the session",
        who: Who::Owner,
        parse: |_, rest| Ok(Command::Changes(changes::read_diff(&tidy(rest), rest))),
    },
    Entry {
        name: "undo",
        alias: None,
        usage: "/undo [yes]",
        does: "take back the last turn's changes",
        who: Who::Owner,
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::Changes(Request::Undo { is_confirmed: false })),
            "yes" => Ok(Command::Changes(Request::Undo { is_confirmed: true })),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "redo",
        alias: None,
        usage: "/redo",
        does: "restore what /undo took back",
        who: Who::Owner,
        parse: |entry, rest| match tidy(rest).as_str() {
            "" | "yes" => Ok(Command::Changes(Request::Redo)),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "yes",
        alias: None,
        usage: "/yes [number] [all]",
        does: "allow what the agent asks, or all for the rest of its turn",
        who: Who::Owner,
        parse: |entry, rest| {
            let read = answers::read_yes(&tidy(rest));
            read.map(Command::Answer).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "no",
        alias: None,
        usage: "/no [number] [reason]",
        does: "refuse what the agent asks",
        who: Who::Owner,
        parse: |_, rest| Ok(Command::Answer(answers::read_no(rest))),
    },
    Entry {
        name: "answer",
        alias: None,
        usage: "/answer number text",
        does: "answer one of several questions",
        who: Who::Owner,
        parse: |entry, rest| {
            answers::read_words(rest).map(Command::Answer).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "ask",
        alias: None,
        usage: "/ask [never | plans | commands | always]",
        does: "show or tighten what you are asked about",
        who: Who::Owner,
        parse: |entry, rest| match Ask::ALL.into_iter().find(|it| it.to_string() == tidy(rest)) {
            None if !rest.is_empty() => Err(CommandError::Usage(entry.usage)),
            level => Ok(Command::Ask(level)),
        },
    },
    Entry {
        name: "get",
        alias: None,
        usage: "/get path",
        does: "post a file of your workspace here",
        who: Who::Owner,
        parse: |entry, rest| match rest.trim_matches(changes::QUOTES) {
            "" => Err(CommandError::Usage(entry.usage)),
            path => Ok(Command::Get(path.into())),
        },
    },
    Entry {
        name: "reload",
        alias: None,
        usage: "/reload",
        does: "apply the config",
        who: Who::Operator,
        parse: |_, _| Ok(Command::Reload),
    },
    Entry {
        name: "cron",
        alias: None,
        usage: Order::USAGE,
        does: "send a prompt at set times",
        who: Who::Operator,
        parse: |entry, rest| {
            Order::read(rest).map(Command::Cron).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "summarize",
        alias: Some("summarise"),
        usage: Scope::USAGE,
        does: "summarize a chat",
        who: Who::Operator,
        parse: |entry, rest| {
            Scope::read(rest).map(Command::Summarize).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "model",
        alias: None,
        usage: "/model [name]",
        does: "show or change the model",
        who: Who::Owner,
        parse: |_, name| Ok(Command::Steer(Steer::Model(choice(name)), String::new())),
    },
    Entry {
        name: "mode",
        alias: None,
        usage: "/mode [name]",
        does: "show or change the agent's mode",
        who: Who::Owner,
        parse: |_, name| Ok(Command::Steer(Steer::Mode(choice(name)), String::new())),
    },
    Entry {
        name: "plan",
        alias: None,
        usage: "/plan text",
        does: "have the agent plan before it changes anything",
        who: Who::Owner,
        parse: |_, text| Ok(Command::Steer(Steer::Plan, text.into())),
    },
    Entry {
        name: "push",
        alias: None,
        usage: "/push",
        does: "push your branch to the repository's remote",
        who: Who::Owner,
        // Words after it would name another remote or branch, and neither can be chosen.
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::Push),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "elevated",
        alias: Some("elev"),
        usage: "/elevated [off | on | ask | full]",
        does: "let commands out of your sandbox, approved on the host",
        who: Who::Owner,
        parse: elevated,
    },
    Entry {
        name: "exec",
        alias: None,
        usage: Exec::USAGE,
        does: "narrow what /elevated gives",
        who: Who::Owner,
        parse: |entry, rest| {
            Exec::read(&tidy(rest)).map(Command::Exec).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "full-access",
        alias: None,
        usage: "/full-access status | grant [duration] | revoke",
        does: "full access for a limited time, approved on the host",
        who: Who::OperatorInDirectChat,
        parse: full_access,
    },
];

/// A name as it is copied from a post or typed on a phone, with its capitals.
fn choice(typed: &str) -> Option<String> {
    let name = typed.trim_matches(|c: char| c.is_whitespace() || "`\"'“”‘’.。".contains(c));
    (!name.is_empty()).then(|| name.replace(['‐', '‑', '–', '—'], "-"))
}

fn elevated(entry: &Entry, rest: &str) -> Result<Command, CommandError> {
    match tidy(rest).as_str() {
        "" | "status" => Ok(Command::Elevated(None)),
        word => read_level(word)
            .map(Some)
            .map(Command::Elevated)
            .ok_or(CommandError::Usage(entry.usage)),
    }
}

fn full_access(entry: &Entry, rest: &str) -> Result<Command, CommandError> {
    match tidy(rest).split_whitespace().collect::<Vec<_>>().as_slice() {
        [] | ["status"] => Ok(Command::FullAccessStatus),
        ["grant"] => Ok(Command::FullAccessGrant(grant::DEFAULT_TTL)),
        ["grant", ttl @ ..] => {
            let ttl = duration::parse(&ttl.join(" ")).ok_or(CommandError::Duration)?;
            Ok(Command::FullAccessGrant(ttl.min(grant::MAX_TTL)))
        }
        ["revoke", ..] => Ok(Command::FullAccessRevoke),
        _ => Err(CommandError::Usage(entry.usage)),
    }
}

impl Entry {
    fn check(&self, standing: Standing, direct: bool) -> Result<(), CommandError> {
        match self.who {
            Who::Anyone => Ok(()),
            Who::Owner if standing < Standing::Owner => Err(CommandError::OwnerOnly(self.name)),
            Who::Owner => Ok(()),
            _ if standing < Standing::Operator => Err(CommandError::OperatorOnly(self.name)),
            Who::OperatorInDirectChat if !direct => Err(CommandError::DirectOnly(self.name)),
            Who::Operator | Who::OperatorInDirectChat => Ok(()),
        }
    }
}

/// A keyword without the capitals, long dashes and full stop that phones add.
fn tidy(text: &str) -> String {
    text.trim().trim_end_matches(['.', '。']).to_lowercase().replace(['‐', '‑', '–', '—'], "-")
}

/// The name after the slash, tidied, and the rest as it was typed.
fn split(text: &str) -> Option<(String, &str)> {
    let line = text.trim().strip_prefix(['/', '／'])?.trim_start();
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.is_empty()).then(|| (tidy(name.trim_end_matches(',')), rest.trim_start()))
}

fn entry(name: &str) -> Option<&'static Entry> {
    TABLE.iter().find(|entry| entry.name == name || entry.alias == Some(name))
}

/// What may be an agent's name, and the text for it.
fn addressee(text: &str) -> Option<(String, &str)> {
    let (name, rest) = split(text)?;
    let name = name.trim_end_matches([',', ':']);
    (!RESERVED.contains(&name)).then(|| (name.into(), rest))
}

/// Reads a message. A leading `/NAME` is taken off the text, and gives the agent that it is for.
pub(crate) fn read_for(
    roster: &Roster,
    text: &mut String,
    standing: Standing,
    direct: bool,
) -> (Option<Arc<AgentSpec>>, Result<Option<Command>, CommandError>) {
    let named = addressee(text).and_then(|(name, rest)| Some((roster.find(&name)?, name, rest)));
    match named {
        None => (None, read_or_pass(text, standing, direct)),
        Some((Err(_), ..)) if standing == Standing::Guest => {
            (None, Err(CommandError::AgentNotSetUp))
        }
        Some((Err(why), ..)) => (None, Err(CommandError::Agent(why.clone()))),
        Some((Ok(_), name, "")) => {
            (None, SWITCH.check(standing, direct).and((SWITCH.parse)(&SWITCH, &name)).map(Some))
        }
        Some((Ok(agent), _, rest)) => {
            *text = rest.into();
            (Some(Arc::clone(agent)), read_or_pass(text, standing, direct))
        }
    }
}

/// Whether this is a command by which access can be taken away, or work stopped.
pub(crate) fn narrows(roster: &Roster, text: &str) -> bool {
    use Command::{Elevated, FullAccessRevoke, Reload, Stop};
    let (_, read) = read_for(roster, &mut text.into(), Standing::Operator, true);
    matches!(read, Ok(Some(Stop | Reload | FullAccessRevoke | Elevated(Some(Level::Off)))))
}

/// An owner's `//word` goes to the agent as `/word`, whatever we would take that to mean.
fn read_or_pass(
    text: &mut String,
    standing: Standing,
    direct: bool,
) -> Result<Option<Command>, CommandError> {
    match text.trim_start().strip_prefix("//").filter(|rest| rest.starts_with(char::is_alphabetic))
    {
        Some(rest) if standing >= Standing::Owner => {
            *text = format!("/{rest}");
            Ok(None)
        }
        _ => read(text, standing, direct),
    }
}

/// The command that this sender may run here, or `None` for text that goes to the agent.
fn read(text: &str, standing: Standing, direct: bool) -> Result<Option<Command>, CommandError> {
    let Some((name, rest)) = split(text) else {
        let overheard = Scope::overhear(text).filter(|_| standing == Standing::Operator);
        return Ok(overheard.map(Command::Summarize));
    };
    let name = name.as_str();
    match entry(name) {
        Some(entry) => entry.check(standing, direct).and((entry.parse)(entry, rest)).map(Some),
        None if name == APPROVAL => Err(CommandError::HostOnly),
        // The agent's own commands are for owners. A path is no command.
        None if standing == Standing::Guest && !name.contains('/') => Err(CommandError::Unknown),
        None => Ok(None),
    }
}

/// `own` has the commands of the sender's agent.
pub(crate) fn help(roster: &Roster, standing: Standing, direct: bool, own: &[String]) -> Post {
    let is_taken = |name| !RESERVED.contains(&name) && roster.find(name).is_some();
    let usable = TABLE.iter().filter(|entry| entry.check(standing, direct).is_ok());
    let usable = usable.filter(|entry| entry.name == SWITCH.name || !is_taken(entry.name));
    let lines: String = usable.map(|entry| format!("{}: {}\n", entry.usage, entry.does)).collect();
    let agents = roster.usable().map(|(name, spec)| match &spec.agent.aliases[..] {
        [] => name.into(),
        aliases => format!("{name} ({})", aliases.join(", ")),
    });
    let agents = agents.collect::<Vec<_>>().join(", ");
    let spell = |name: &String| match entry(name).is_some() || roster.find(name).is_some() {
        true => format!("`//{name}`"),
        false => format!("`/{name}`"),
    };
    let own = match own.iter().map(spell).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() || standing < Standing::Owner => String::new(),
        names => format!("The agent's own commands: {names}\n"),
    };
    Post::plain(format!("{lines}Anything else goes to the agent.\n{own}Agents: {agents}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::Standing::{Guest, Operator, Owner};

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_spelling_gets_a_command_past_the_check_or_to_an_agent(
            index in 0..TABLE.len(),
            capitals: u16,
            gap in "[ \t\n\u{a0}\u{3000}]{1,3}",
            rest in "\\PC{0,20}|(grant|add|status) [\"“”0-9a-z: ]{0,20}",
            direct: bool,
        ) {
            let entry = &TABLE[index];
            proptest::prop_assume!(!entry.name.starts_with("NAME"));
            let letters = entry.name.chars().enumerate();
            let name: String = letters.map(|(at, c)| if capitals >> at & 1 == 1 { c.to_ascii_uppercase() } else { c }).collect();
            let typed = format!("{gap}/{name}{gap}{rest}{gap}");
            assert_eq!(addressee(&typed).is_none(), RESERVED.contains(&entry.name));
            assert_eq!(split(&typed), Some((entry.name.into(), rest.trim())));
            for standing in [Guest, Owner, Operator] {
                match entry.check(standing, direct) {
                    Ok(()) => assert_ne!(read(&typed, standing, direct), Ok(None)),
                    Err(refusal) => assert_eq!(read(&typed, standing, direct), Err(refusal)),
                }
            }
        }
    }

    #[test]
    fn commands_are_read_as_typed_on_a_phone() {
        let minutes = |n: u64| Ok(Some(Command::FullAccessGrant(Duration::from_secs(n * 60))));
        let cases = [
            (" /Full–Access\u{a0} GRANT  30 M.\r\n", minutes(30)),
            ("/full-access grant", minutes(24 * 60)),
            ("/full-access grant 365d", minutes(30 * 24 * 60)),
            ("/full-access grant 30", Err(CommandError::Duration)),
            ("/Elev Auto–Approve.", Ok(Some(Command::Elevated(Some(Level::Full))))),
            ("/elevated YES", Ok(Some(Command::Elevated(Some(Level::Ask))))),
            (
                "/elevated on and build it",
                Err(CommandError::Usage("/elevated [off | on | ask | full]")),
            ),
            ("/Undo  Yes.", Ok(Some(Command::Changes(Request::Undo { is_confirmed: true })))),
            ("/undo the rename", Err(CommandError::Usage("/undo [yes]"))),
            ("/diff All.", Ok(Some(Command::Changes(Request::DiffAll)))),
            ("/diff “My Notes”", Ok(Some(Command::Changes(Request::DiffPath("My Notes".into()))))),
            ("/ clear", Ok(Some(Command::New))),
            ("/new idea for the parser", Err(CommandError::Usage("/new"))),
            ("please /stop", Ok(None)),
        ];
        for (typed, meant) in cases {
            assert_eq!(read(typed, Operator, true), meant, "{typed:?}");
        }
    }

    #[test]
    fn only_an_owner_reaches_the_commands_of_the_agent() {
        assert_eq!(read("/init", Owner, false), Ok(None));
        assert_eq!(read("/init", Guest, false), Err(CommandError::Unknown));
        assert_eq!(read("/etc/hosts is what?", Guest, false), Ok(None));
    }
}
