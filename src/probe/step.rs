//! What one line of a prompt can tell the probe agent to do.

use std::num::NonZeroU32;

use super::reach::Reach;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step<'a> {
    /// Acts through the client, with `fs/*` or `terminal/*`.
    Wire(Act<'a>),
    /// Acts with the agent's own system calls, which the proxy never sees.
    Itself(Act<'a>),
    Reach(Reach<'a>),
    /// Runs a command through the MCP tool `host_exec`.
    Host(&'a str),
    Env,
    /// Lists the earlier lines of a remembered session.
    History,
    /// Asks permission for a tool call of this kind.
    Ask(&'a str),
    /// Asks permission for a command, and runs it itself if that is given.
    AskToRun(&'a str),
    /// Asks to leave plan mode with this plan.
    Propose(&'a str),
    /// Asks a question by a form. Its options follow it, each after a `|`.
    Question(&'a str),
    Mode,
    Model,
    /// Moves to this mode unasked.
    Switch(&'a str),
    /// Waits until the client sets this mode.
    AwaitMode(&'a str),
    /// Refuses every later `session/set_mode`.
    KeepMode,
    Pid,
    Hang,
    /// Says so many words a second, until it is cancelled.
    Stream(NonZeroU32),
    /// Announces a tool call that never ends.
    Work,
    /// Reports so many finished tool calls.
    Calls(u32),
    /// Announces a tool call with this title, and leaves it open.
    Calling(&'a str),
    /// Reports a plan: entries between semicolons, of which `+` marks the done and `>` the current.
    Todo(&'a str),
    /// Reports that so many tokens are in its context.
    Tokens(u32),
    Crash,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Act<'a> {
    Read(&'a str),
    Write(&'a str),
    Run(&'a str),
}

impl<'a> Step<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let (verb, rest) = first_word(line);
        Some(match (verb.as_str(), rest) {
            ("mode", "") => Self::Mode,
            ("model", "") => Self::Model,
            ("keep-mode", "") => Self::KeepMode,
            ("history", "") => Self::History,
            ("pid", "") => Self::Pid,
            ("hang", "") => Self::Hang,
            ("work", "") => Self::Work,
            ("crash", "") => Self::Crash,
            (_, "") => return None,
            ("host", command) => Self::Host(command),
            ("stream", rate) => Self::Stream(rate.parse().ok()?),
            ("calls", count) => Self::Calls(count.parse().ok()?),
            ("calling", title) => Self::Calling(title),
            ("tokens", count) => Self::Tokens(count.parse().ok()?),
            ("todo", entries) => Self::Todo(entries),
            ("ask", kind) => Self::Ask(kind),
            ("ask-run", command) => Self::AskToRun(command),
            ("propose", plan) => Self::Propose(plan),
            ("question", text) => Self::Question(text),
            ("switch", mode) => Self::Switch(mode),
            ("await-mode", mode) => Self::AwaitMode(mode),
            ("self", act) => Self::by_itself(act)?,
            _ => Self::Wire(Act::parse(line)?),
        })
    }

    fn by_itself(text: &'a str) -> Option<Self> {
        let (verb, rest) = first_word(text);
        Some(match (verb.as_str(), rest) {
            ("env", "") => Self::Env,
            (_, "") => return None,
            ("tcp", address) => Self::Reach(Reach::Tcp(address)),
            ("udp", address) => Self::Reach(Reach::Udp(address)),
            ("unix", path) => Self::Reach(Reach::Unix(path)),
            ("abstract", name) => Self::Reach(Reach::Abstract(name)),
            ("signal", pid) => Self::Reach(Reach::Signal(pid)),
            ("chmod", path) => Self::Reach(Reach::Chmod(path)),
            _ => Self::Itself(Act::parse(text)?),
        })
    }
}

impl<'a> Act<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (verb, rest) = first_word(text);
        match (verb.as_str(), rest) {
            (_, "") => None,
            ("read", path) => Some(Self::Read(path)),
            ("write", path) => Some(Self::Write(path)),
            ("run", command) => Some(Self::Run(command)),
            _ => None,
        }
    }
}

fn first_word(text: &str) -> (String, &str) {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word.to_lowercase(), rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_a_step_only_if_it_reads_as_one() {
        assert_eq!(
            Step::parse(" Read  My Notes.txt "),
            Some(Step::Wire(Act::Read("My Notes.txt")))
        );
        assert_eq!(Step::parse("self run ls -l"), Some(Step::Itself(Act::Run("ls -l"))));
        for line in ["", "read", "self", "self help", "crash course", "hello there"] {
            assert_eq!(Step::parse(line), None, "{line:?}");
        }
    }
}
