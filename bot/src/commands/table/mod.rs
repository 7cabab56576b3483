//! The chat commands: one table that both `/help` and the check read.

mod command;
mod reading;

use ringclaw_proxy::Ask;

pub(crate) use self::command::{Command, CommandError};
pub(crate) use self::reading::{help, never_runs, read_for, urgency};
use super::answers;
use super::approve;
use super::changes;
use super::cron::Order;
use super::elevated::read_level;
use super::overview::Listing;
use super::picking::{Start, number};
use super::session::Stop;
use super::shipping;
use super::summarize::Scope;
use super::usage::read_column;
use crate::authority::elevations::Exec;
use crate::authority::grant;
use crate::channels::Standing;
use crate::checkpoint::Request;
use crate::identity::Source;
use crate::sessions::Steer;
use crate::words::duration;

/// `/approval` never reaches an agent, and only says that approvals are made on the host.
const APPROVAL: &str = "approval";

/// These work only with a second factor.
const BY_CODE: [&str; 2] = ["approve", "deny"];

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

/// Who sends a message, whether the chat is a direct one, and whether a job sends it for them.
type Seat = (Standing, bool, Source);

struct Entry {
    name: &'static str,
    alias: Option<&'static str>,
    usage: &'static str,
    does: &'static str,
    who: Who,
    jobs: Jobs,
    /// Reads what follows the name, as it was typed.
    parse: fn(&Entry, &str) -> Result<Command, CommandError>,
}

enum Who {
    Anyone,
    Owner,
    Operator,
    OperatorInDirectChat,
}

/// Whether a job may send the command, in its creator's name and with nobody watching.
enum Jobs {
    May,
    Never,
    UnlessItWidens(fn(&Command) -> bool),
}

const SWITCH: Entry = Entry {
    name: "NAME",
    alias: None,
    usage: "/NAME",
    does: "make that agent the default",
    who: Who::Operator,
    // Another agent may have wider access, and the choice is saved in the config.
    jobs: Jobs::Never,
    parse: |_, name| Ok(Command::Switch(name.into())),
};

const TABLE: &[Entry] = &[
    Entry {
        name: "help",
        alias: None,
        usage: "/help",
        does: "what you can do here",
        who: Who::Anyone,
        jobs: Jobs::May,
        parse: |_, _| Ok(Command::Help),
    },
    Entry {
        name: "status",
        alias: Some("info"),
        usage: "/status",
        does: "your agent, role, mode and sandbox",
        who: Who::Anyone,
        jobs: Jobs::May,
        parse: |_, _| Ok(Command::Status),
    },
    Entry {
        name: "stop",
        alias: None,
        usage: "/stop [number | all]",
        does: "cancel your turn and what you have queued, or another session's",
        who: Who::Anyone,
        jobs: Jobs::May,
        parse: |_, rest| {
            Ok(Command::Stop(match tidy(rest).as_str() {
                "all" => Stop::All,
                word => number(word).map_or(Stop::Current, Stop::Numbered),
            }))
        },
    },
    Entry {
        name: "new",
        alias: Some("clear"),
        usage: "/new",
        does: "start a fresh session",
        who: Who::Operator,
        jobs: Jobs::May,
        // Refuse words after `/new`: they were probably meant for the agent, and would be lost.
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::New),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "start",
        alias: None,
        usage: "/start [from branch] [text]",
        does: "start a session beside your others",
        who: Who::Owner,
        // Each run of a job has a session of its own already, and must not take its creator's chat.
        jobs: Jobs::Never,
        parse: |entry, rest| {
            Start::read(rest).map(Command::Start).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "sessions",
        alias: None,
        usage: "/sessions [all] [page]",
        does: "list your sessions, or the closed ones too",
        who: Who::Owner,
        jobs: Jobs::May,
        parse: |entry, rest| {
            Listing::read(&tidy(rest))
                .map(Command::Sessions)
                .ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "resume",
        alias: None,
        usage: "/resume number",
        does: "go on with that session here",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: |entry, rest| {
            let rest = tidy(rest);
            let id = number(rest.strip_suffix("yes").unwrap_or(&rest))
                .ok_or(CommandError::Usage(entry.usage))?;
            Ok(Command::Resume { id, is_confirmed: rest.ends_with("yes") })
        },
    },
    Entry {
        name: "close",
        alias: None,
        usage: "/close [number]",
        does: "end a session, and keep its branch",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: |entry, rest| match number(&tidy(rest)) {
            None if !rest.is_empty() => Err(CommandError::Usage(entry.usage)),
            id => Ok(Command::Close(id)),
        },
    },
    // These two names are in capitals, so nothing typed matches them. The sender types an agent's
    // name instead.
    Entry {
        name: "NAME TEXT",
        alias: None,
        usage: "/NAME text",
        does: "send to that agent",
        who: Who::Anyone,
        jobs: Jobs::May,
        parse: |_, _| Err(CommandError::Unknown),
    },
    SWITCH,
    Entry {
        name: "cwd",
        alias: None,
        usage: "/cwd [path | project]",
        does: "show or change your folder in this chat",
        who: Who::Operator,
        // A job would move its creator's own conversation to another folder.
        jobs: Jobs::Never,
        parse: |_, path| Ok(Command::Cwd(path.into())),
    },
    Entry {
        name: "diff",
        alias: None,
        usage: "/diff [all | path]",
        does: "show what the last turn changed, or the session",
        who: Who::Owner,
        jobs: Jobs::May,
        parse: |_, rest| Ok(Command::Changes(changes::read_diff(&tidy(rest), rest))),
    },
    Entry {
        name: "undo",
        alias: None,
        usage: "/undo [yes]",
        does: "take back the last turn's changes",
        who: Who::Owner,
        // Nobody would have seen which turn a job takes back.
        jobs: Jobs::Never,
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
        jobs: Jobs::Never,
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
        // Only a person who has read a request may answer it.
        jobs: Jobs::Never,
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
        jobs: Jobs::Never,
        parse: |_, rest| Ok(Command::Answer(answers::read_no(rest))),
    },
    Entry {
        name: "answer",
        alias: None,
        usage: "/answer number text",
        does: "answer one of several questions",
        who: Who::Owner,
        jobs: Jobs::Never,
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
        // A job could loosen what a person has tightened.
        jobs: Jobs::Never,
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
        jobs: Jobs::May,
        parse: |entry, rest| match rest.trim_matches(changes::QUOTES) {
            "" => Err(CommandError::Usage(entry.usage)),
            path => Ok(Command::Get(path.into())),
        },
    },
    Entry {
        name: "usage",
        alias: None,
        usage: "/usage [day | person | project | session]",
        does: "turns, tokens and cost in the last 30 days",
        who: Who::Owner,
        jobs: Jobs::May,
        parse: |entry, rest| {
            read_column(&tidy(rest)).map(Command::Usage).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "log",
        alias: None,
        usage: "/log [number]",
        does: "a session's last commands and refusals",
        who: Who::Owner,
        jobs: Jobs::May,
        parse: |entry, rest| match number(&tidy(rest)) {
            None if !rest.is_empty() => Err(CommandError::Usage(entry.usage)),
            id => Ok(Command::Log(id)),
        },
    },
    Entry {
        name: "reload",
        alias: None,
        usage: "/reload",
        does: "apply the config",
        who: Who::Operator,
        jobs: Jobs::May,
        parse: |_, _| Ok(Command::Reload),
    },
    Entry {
        name: "cron",
        alias: None,
        usage: Order::USAGE,
        does: "send a prompt at set times",
        who: Who::Operator,
        jobs: Jobs::Never,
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
        jobs: Jobs::May,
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
        jobs: Jobs::May,
        parse: |_, name| Ok(Command::Steer(Steer::Model(choice(name)), String::new())),
    },
    Entry {
        name: "mode",
        alias: None,
        usage: "/mode [name]",
        does: "show or change the agent's mode",
        who: Who::Owner,
        // Another mode may let the agent do more.
        jobs: Jobs::Never,
        parse: |_, name| Ok(Command::Steer(Steer::Mode(choice(name)), String::new())),
    },
    Entry {
        name: "plan",
        alias: None,
        usage: "/plan text",
        does: "have the agent plan before it changes anything",
        who: Who::Owner,
        jobs: Jobs::May,
        parse: |_, text| Ok(Command::Steer(Steer::Plan, text.into())),
    },
    Entry {
        name: "push",
        alias: None,
        usage: "/push",
        does: "push your branch to the repository's remote",
        who: Who::Owner,
        // Nobody would have seen what a job publishes.
        jobs: Jobs::Never,
        // Refuse words after `/push`: they would name another remote or branch, and neither can be
        // chosen.
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::Ship(shipping::Order::Push)),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "pr",
        alias: None,
        usage: "/pr [draft]",
        does: "push, and open or update your pull request",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: |entry, rest| match tidy(rest).as_str() {
            word @ ("" | "draft") => {
                Ok(Command::Ship(shipping::Order::PullRequest { is_draft: word == "draft" }))
            }
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "fix",
        alias: None,
        usage: "/fix [text]",
        does: "give the agent its failed checks and review comments",
        who: Who::Owner,
        // Other people's words reach the agent only when a person asks for that.
        jobs: Jobs::Never,
        parse: |_, text| Ok(Command::Ship(shipping::Order::Fix(text.into()))),
    },
    Entry {
        name: "merge",
        alias: None,
        usage: "/merge",
        does: "merge your pull request once that is approved, and close the session",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: |entry, rest| match tidy(rest).as_str() {
            "" => Ok(Command::Ship(shipping::Order::Merge)),
            _ => Err(CommandError::Usage(entry.usage)),
        },
    },
    Entry {
        name: "approve",
        alias: None,
        usage: "/approve id… code",
        does: "approve challenges with a code from your app",
        who: Who::OperatorInDirectChat,
        jobs: Jobs::Never,
        parse: |entry, rest| {
            approve::read_attempt(&tidy(rest))
                .map(Command::Approve)
                .ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "deny",
        alias: None,
        usage: "/deny id…",
        does: "deny challenges",
        who: Who::OperatorInDirectChat,
        jobs: Jobs::Never,
        parse: |entry, rest| {
            approve::read_ids(&tidy(rest))
                .map(Command::Deny)
                .ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "elevated",
        alias: Some("elev"),
        usage: "/elevated [off | on | ask | full]",
        does: "let commands out of your sandbox, each with the operator's approval",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: elevated,
    },
    Entry {
        name: "exec",
        alias: None,
        usage: Exec::USAGE,
        does: "narrow what /elevated gives",
        who: Who::Owner,
        jobs: Jobs::Never,
        parse: |entry, rest| {
            Exec::read(&tidy(rest)).map(Command::Exec).ok_or(CommandError::Usage(entry.usage))
        },
    },
    Entry {
        name: "full-access",
        alias: None,
        usage: "/full-access status | grant [duration] | revoke",
        does: "full access for a limited time, with the operator's approval",
        who: Who::OperatorInDirectChat,
        jobs: Jobs::UnlessItWidens(|command| matches!(command, Command::FullAccessGrant(_))),
        parse: full_access,
    },
];

/// Reads a name that was copied from a post or typed on a phone, and keeps its capitals.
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
    /// Reads what follows the name, once the sender is known to be allowed the command.
    fn read(&self, rest: &str, (standing, direct, source): Seat) -> Result<Command, CommandError> {
        self.check(standing, direct)?;
        match (source, &self.jobs, (self.parse)(self, rest)) {
            (Source::Job, Jobs::Never, _) => Err(CommandError::NotByJob(self.name)),
            (Source::Job, Jobs::UnlessItWidens(widens), Ok(command)) if widens(&command) => {
                Err(CommandError::WidensByJob(self.name))
            }
            (.., read) => read,
        }
    }

    fn check(&self, standing: Standing, direct: bool) -> Result<(), CommandError> {
        match self.who {
            Who::Anyone => Ok(()),
            Who::Owner if standing < Standing::Owner => Err(CommandError::OwnerOnly(self.name)),
            Who::Owner => Ok(()),
            _ if standing == Standing::Owner && self.name == "new" => {
                Err(CommandError::NewIsOperators)
            }
            _ if standing < Standing::Operator => Err(CommandError::OperatorOnly(self.name)),
            Who::OperatorInDirectChat if !direct => Err(CommandError::DirectOnly(self.name)),
            Who::Operator | Who::OperatorInDirectChat => Ok(()),
        }
    }
}

/// Removes the capitals, long dashes and full stop that phones add to a keyword.
fn tidy(text: &str) -> String {
    text.trim().trim_end_matches(['.', '。']).to_lowercase().replace(['‐', '‑', '–', '—'], "-")
}
