//! A project's `setup` command, which runs in the sandbox before a session's first turn.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde::Deserialize;
use serde_json::{Value, json};

use super::folders::SandboxFolders;
use crate::fault::Fault;
use crate::gate::{Folders, HeldPrompt};
use crate::policy::SetupRules;
use crate::repository::BranchSession;
use crate::sandbox::{Sandbox, SandboxRequest};
use crate::secrets::Secrets;
use crate::store;
use crate::turn_hooks::Told;

const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);
/// The pause between two looks at the command doubles from the first of these to the second.
const LOOKS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));
/// How often the sender's progress gets the command's latest line.
const SHOW_EVERY: Duration = Duration::from_secs(1);
/// How much of the end of its output is kept, in bytes, and how much of that is quoted.
const MAX_OUTPUT: usize = 16 << 10;
const MAX_LINES: usize = 12;
const MAX_LINE: usize = 200;
/// The keeper gives a terminal only to the session that made it, and no agent's has this id.
const SESSION: &str = "ringclaw-setup";
const CALL: &str = "ringclaw-setup";
const TITLE: &str = "Setting up the project";

/// In a visit, a shell runs the command and then the visitor, so that the user sees all of its output.
const BEFORE_A_VISITOR: &str = r#"echo "ringclaw: running $0" >&2
(cd "$1" && exec timeout -k 5 "$2" bash -c -- "$3") </dev/null >&2 ||
  echo "ringclaw: $0 failed with status $?" >&2
shift 3
exec "$@""#;

pub(super) struct ProjectSetup {
    rules: SetupRules,
    /// Where it runs, as the sandbox sees that.
    folder: PathBuf,
    /// On a branch, the file that holds the command which this clone has had.
    record: Option<PathBuf>,
    secrets: Secrets,
    time_limit: Duration,
}

/// What the command needs of the gate.
pub(super) trait Stage {
    /// Sends the keeper a request.
    fn ask(&self, method: &'static str, params: Value) -> Result<Value, Fault>;

    /// Sends the client an update, if there is one, and says what has become of the prompt that waits.
    fn show(&self, update: Option<Value>) -> HeldPrompt;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Output {
    output: String,
    truncated: bool,
    exit_status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    exit_code: Option<i64>,
    signal: Option<String>,
}

enum End {
    Done,
    Stopped,
    /// It has the rest of a sentence about the command.
    Failed(String),
}

impl ProjectSetup {
    /// `None` if the session has no command to run, or its clone has had it.
    pub(super) fn of(
        request: SandboxRequest<'_>,
        sandbox: &Sandbox,
        branch: Option<&BranchSession>,
    ) -> Option<Self> {
        let rules = request.permits.setup().filter(|rules| rules.obstacle.is_none())?;
        let record = branch.map(BranchSession::setup_record);
        if record.iter().any(|file| fs::read_to_string(file).is_ok_and(|it| it == rules.command)) {
            return None;
        }
        // A clone has the whole project. In place, a session below its top has only its own folder.
        let folders = SandboxFolders::new(request, sandbox);
        let folder = match request.clone.filter(|clone| rules.folder.starts_with(&clone.root)) {
            Some(_) => folders.further(&rules.folder),
            None => folders.of_session(request.workspace),
        };
        let secrets = Secrets::new(crate::secrets::among(request.permits.env().into_iter()));
        let folder = folder.unwrap_or_else(|_| sandbox.folder.clone());
        Some(Self { rules, folder, record, secrets, time_limit: TIME_LIMIT })
    }

    /// The command line that runs it and then `visitor`.
    pub(super) fn before(self, visitor: Vec<String>) -> Vec<String> {
        let (folder, seconds) =
            (self.folder.to_string_lossy(), self.time_limit.as_secs().to_string());
        let SetupRules { key, command, .. } = &self.rules;
        let shell = ["/bin/sh", "-c", BEFORE_A_VISITOR, key, &folder, &seconds, command];
        shell.map(String::from).into_iter().chain(visitor).collect()
    }

    /// Runs it for the prompt that waits, and gives it back if a later one has to. However the
    /// command ends, the prompt goes on. `patrol` is called all the while, and only its failure is one.
    pub(super) fn run(
        self,
        stage: &dyn Stage,
        told: &mut Told,
        patrol: &mut dyn FnMut() -> Result<(), Fault>,
    ) -> Result<Option<Self>, Fault> {
        match stage.show(None) {
            HeldPrompt::Gone => return Ok(Some(self)),
            // With no clone to keep a record in, a session that is restored has had its first turn.
            HeldPrompt::Waits { is_restored: true } if self.record.is_none() => {
                return Ok(Some(self));
            }
            HeldPrompt::Waits { .. } => {}
        }
        stage.show(Some(json!({
            "sessionUpdate": "tool_call", "toolCallId": CALL, "title": TITLE, "kind": "execute",
            "status": "in_progress",
        })));
        let create = json!({
            "sessionId": SESSION, "command": "bash", "args": ["-c", "--", self.rules.command],
            "cwd": self.folder, "outputByteLimit": MAX_OUTPUT,
        });
        let (end, lines) = match stage.ask("terminal/create", create) {
            Ok(made) => {
                let terminal = json!({"sessionId": SESSION, "terminalId": made.get("terminalId")});
                let (end, lines) = self.watch(stage, &terminal, patrol)?;
                // A server that a successful command has left running is meant to stay.
                if !matches!(end, End::Done) {
                    stage.ask("terminal/release", terminal)?;
                }
                (end, lines)
            }
            Err(fault) => (End::Failed("did not start".into()), vec![fault.cause]),
        };
        let status = if matches!(end, End::Done) { "completed" } else { "failed" };
        stage.show(Some(update(TITLE.into(), status, &lines)));
        // If this fails, the session's next agent only runs the command again.
        self.record.iter().for_each(|file| _ = store::replace(file, self.rules.command.as_bytes()));
        self.tell(end, &lines, told);
        Ok(None)
    }

    fn watch(
        &self,
        stage: &dyn Stage,
        terminal: &Value,
        patrol: &mut dyn FnMut() -> Result<(), Fault>,
    ) -> Result<(End, Vec<String>), Fault> {
        let (start, mut pause) = (Instant::now(), LOOKS.0);
        let (mut shown, mut next_show) = (Vec::new(), start);
        loop {
            let output = stage.ask("terminal/output", terminal.clone())?;
            let output: Output = serde_json::from_value(output).unwrap_or_default();
            let lines = self.last_lines(&output);
            let news = (lines != shown && Instant::now() >= next_show).then(|| {
                (shown, next_show) = (lines.clone(), Instant::now() + SHOW_EVERY);
                let latest = lines.last().map_or("", |line| line.trim());
                update(format!("{TITLE}: {latest}"), "in_progress", &lines)
            });
            let end = match output.exit_status {
                Some(Status { exit_code: Some(0), .. }) => End::Done,
                Some(Status { exit_code: Some(code), .. }) => {
                    End::Failed(format!("failed with status {code}"))
                }
                Some(Status { signal, .. }) => {
                    End::Failed(format!("was ended by {}", signal.unwrap_or_default()))
                }
                None if stage.show(news) == HeldPrompt::Gone => End::Stopped,
                None if start.elapsed() >= self.time_limit => End::Failed(format!(
                    "was ended after {} minutes",
                    self.time_limit.as_secs() / 60
                )),
                None => {
                    patrol()?;
                    thread::sleep(pause);
                    pause = (pause * 2).min(LOOKS.1);
                    continue;
                }
            };
            return Ok((end, lines));
        }
    }

    /// Secrets go before any line is cut, since half of one would not be recognised.
    fn last_lines(&self, Output { output, truncated, .. }: &Output) -> Vec<String> {
        let output = self.secrets.remove(output);
        let lines = output.split(['\n', '\r']).skip(usize::from(*truncated)).map(without_controls);
        let mut lines = Vec::from_iter(lines.filter(|line| !line.trim().is_empty()));
        lines.drain(..lines.len().saturating_sub(MAX_LINES));
        for line in lines.iter_mut().filter(|line| line.len() > MAX_LINE) {
            let start = line.get(..line.floor_char_boundary(MAX_LINE)).unwrap_or_default();
            *line = format!("{} …", start.rsplit_once(' ').unwrap_or_default().0);
        }
        lines
    }

    fn tell(&self, end: End, lines: &[String], told: &mut Told) {
        let SetupRules { key, command, shows_output, .. } = &self.rules;
        let output = if lines.is_empty() { String::new() } else { format!("\n{}", fenced(lines)) };
        let what = match end {
            End::Done => return,
            End::Stopped => "was stopped by the user".into(),
            End::Failed(what) => {
                let output = if *shows_output { &output } else { "" };
                told.sender.push(format!(
                    "The command in {key} {what}. The agent goes on without it.{output}"
                ));
                what
            }
        };
        told.agent.push(format!(
            "[RingClaw: the project's setup command, {command:?}, {what}. The project may not be ready.{output}\n]"
        ));
    }
}

fn update(title: String, status: &str, lines: &[String]) -> Value {
    let content = json!({"type": "content", "content": {"type": "text", "text": fenced(lines)}});
    json!({
        "sessionUpdate": "tool_call_update", "toolCallId": CALL, "title": title, "status": status,
        "content": Vec::from_iter((!lines.is_empty()).then_some(content)),
    })
}

/// A line without the codes that colour it or move the cursor.
fn without_controls(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts
        .map(|part| part.split_once(|it: char| it.is_ascii_alphabetic()).unwrap_or_default().1);
    String::from_iter([first].into_iter().chain(rest)).replace(char::is_control, " ")
}

fn fenced(lines: &[String]) -> String {
    crate::gate::fenced(&lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// A keeper whose command never ends. It keeps the methods that it was asked.
    #[derive(Default)]
    struct Endless(RefCell<Vec<&'static str>>);

    impl Stage for Endless {
        fn ask(&self, method: &'static str, _: Value) -> Result<Value, Fault> {
            self.0.borrow_mut().push(method);
            Ok(
                json!({"output": "cut\n\u{1b}[32mfetching\u{1b}[0m with hunter2-hunter2\r", "truncated": true}),
            )
        }

        fn show(&self, _: Option<Value>) -> HeldPrompt {
            HeldPrompt::Waits { is_restored: false }
        }
    }

    #[test]
    fn a_setup_that_outlasts_its_limit_is_ended_and_a_group_is_not_shown_its_output() {
        for shows_output in [true, false] {
            let (command, folder, key, obstacle) = Default::default();
            let setup = ProjectSetup {
                rules: SetupRules { command, folder, key, shows_output, obstacle },
                folder: PathBuf::new(),
                record: None,
                secrets: Secrets::new(["hunter2-hunter2".into()]),
                time_limit: Duration::ZERO,
            };
            let (keeper, mut told) = (Endless::default(), Told::default());
            assert!(
                setup.run(&keeper, &mut told, &mut || Ok(())).is_ok_and(|again| again.is_none())
            );
            assert_eq!(keeper.0.borrow().last(), Some(&"terminal/release"));
            let output = "```\nfetching with [secret]\n```";
            assert!(told.sender[0].contains("was ended after") && told.agent[0].contains(output));
            assert_eq!(told.sender[0].contains(output), shows_output);
        }
    }
}
