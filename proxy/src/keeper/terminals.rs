//! `terminal/*`: commands that run for the agent.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{oneshot, watch};

use super::{ELEVATED_TERMINAL, OUTPUT};
use crate::process::Exit;
use crate::wire::{Frame, Outbox, Refusal};

/// Terminals that may be open at once.
const MAX_TERMINALS: usize = 64;
/// The most output that a terminal keeps: the last so many bytes.
const MAX_OUTPUT: usize = 1 << 20;
/// The most output that a client is shown, in bytes.
const MAX_SHOWN: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Create {
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    cwd: Option<PathBuf>,
    output_byte_limit: Option<usize>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    terminal_id: String,
    /// The session is over, and will ask for no output.
    release: bool,
}

pub(super) struct Terminals {
    /// The agent's own additions to the environment.
    env: BTreeMap<String, String>,
    open: HashMap<String, Terminal>,
    running: HashMap<Pid, oneshot::Sender<Exit>>,
    prefix: &'static str,
    created: u64,
}

pub(super) struct Terminal {
    session: String,
    group: Pid,
    state: watch::Receiver<State>,
    /// Whether the gate has heard that it ended.
    is_told: bool,
}

#[derive(Default)]
struct State {
    output: VecDeque<u8>,
    truncated: bool,
    exit: Option<Exit>,
}

impl State {
    /// At most the last `limit` bytes of the output.
    fn last(&self, limit: usize) -> String {
        let cut = self.output.len().saturating_sub(limit);
        // What was cut off may have ended in the middle of a character.
        let is_rest = |byte: &u8| (self.truncated || cut > 0) && byte & 0xC0 == 0x80;
        let bytes: Vec<u8> = self.output.range(cut..).copied().skip_while(is_rest).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Terminals {
    pub(super) fn new(prefix: &'static str, env: BTreeMap<String, String>) -> Self {
        Self { prefix, env, open: HashMap::new(), running: HashMap::new(), created: 0 }
    }

    pub(super) fn create(&mut self, session: &str, request: Create) -> Result<Value, Refusal> {
        let mut terminal = self.start(session, &request)?;
        terminal.state.mark_changed();
        self.created += 1;
        let id = format!("{}{}", self.prefix, self.created);
        self.open.insert(id.clone(), terminal);
        Ok(json!({"terminalId": id}))
    }

    pub(super) fn start(&mut self, session: &str, request: &Create) -> Result<Terminal, Refusal> {
        if self.open.len().max(self.running.len()) >= MAX_TERMINALS {
            return Err(Refusal::failed(format!(
                "{MAX_TERMINALS} terminals are open: release some"
            )));
        }
        let (group, output) = self
            .spawn(request)
            .map_err(|error| Refusal::failed(format!("cannot run the command: {error}")))?;
        let ((report, state), (ended, exit)) =
            (watch::channel(State::default()), oneshot::channel());
        let limit = request.output_byte_limit.unwrap_or(MAX_OUTPUT).min(MAX_OUTPUT);
        tokio::spawn(collect(output, limit, exit, report));
        self.running.insert(group, ended);
        Ok(Terminal { session: session.into(), group, state, is_told: false })
    }

    fn spawn(&self, request: &Create) -> io::Result<(Pid, pipe::Receiver)> {
        let mut command = match request.args.as_deref().unwrap_or_default() {
            [] if self.is_file(request) => {
                // The command runs through a shell, which also runs a script that has no `#!` line.
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", r#"exec "$0""#, &request.command]);
                shell
            }
            // A command with no arguments may be a whole shell line, which models write for bash.
            [] => {
                let bash = crate::programs::find("bash", self.env.get("PATH").map(String::as_str));
                let mut shell = Command::new(bash.unwrap_or_else(|_| "/bin/sh".into()));
                shell.args(["-c", "--", &request.command]);
                shell
            }
            args => {
                let mut program = Command::new(&request.command);
                program.args(args);
                program
            }
        };
        let (output, input) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        command
            .envs(&self.env)
            .envs(request.env.iter().flatten().map(|var| (&var.name, &var.value)));
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input).process_group(0);
        request.cwd.as_ref().inspect(|cwd| _ = command.current_dir(cwd));
        Ok((crate::process::pid_of(&command.spawn()?), output))
    }

    /// Whether a command is the path of a file, whatever a shell would make of its letters.
    fn is_file(&self, Create { command, cwd, .. }: &Create) -> bool {
        // On the host, a file that the agent made must not stand in for a line that was approved.
        let is_path =
            command.starts_with('/') || (command.contains('/') && self.prefix != ELEVATED_TERMINAL);
        is_path && cwd.as_deref().unwrap_or(Path::new("")).join(command).is_file()
    }

    /// Tells the gate of each terminal that has changed since it last heard.
    pub(super) fn report(&mut self, gate: &mut Outbox) {
        self.open.iter_mut().for_each(|(id, terminal)| terminal.report(id, false, gate));
    }

    pub(super) fn has_untold_ends(&self) -> bool {
        self.open.values().any(|terminal| !terminal.is_told)
    }

    /// The terminal that a request names, if it is that session's.
    pub(super) fn find(&self, frame: &Frame<'_>) -> Result<&Terminal, Refusal> {
        let found = self.open.get(&frame.params::<Named>()?.terminal_id);
        let found = found.filter(|terminal| frame.session.as_deref() == Some(&terminal.session));
        found.ok_or_else(|| Refusal::not_found("this session has no such terminal"))
    }

    pub(super) fn release(
        &mut self,
        frame: &Frame<'_>,
        gate: &mut Outbox,
    ) -> Result<Value, Refusal> {
        let killed = self.find(frame)?.kill();
        if let Some((id, mut terminal)) =
            self.open.remove_entry(&frame.params::<Named>()?.terminal_id)
        {
            terminal.report(&id, true, gate);
        }
        Ok(killed)
    }

    pub(super) fn end_session(&mut self, frame: &Frame<'_>, gate: &mut Outbox) {
        let Named { release, .. } = frame.params().unwrap_or_default();
        self.open.retain(|id, terminal| {
            let theirs = frame.session.as_deref() == Some(&terminal.session);
            theirs.then(|| terminal.kill());
            (theirs && release).then(|| terminal.report(id, true, gate)).is_none()
        });
    }

    pub(super) fn ended(&mut self, pid: Pid, exit: Exit) {
        self.running.remove(&pid).map(|ended| ended.send(exit));
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = Pid> {
        self.running.keys().copied()
    }
}

impl Terminal {
    pub(super) fn output(&self) -> Value {
        let state = self.state.borrow();
        let output = state.last(MAX_OUTPUT);
        json!({"output": output, "truncated": state.truncated, "exitStatus": state.exit.map(status)})
    }

    fn report(&mut self, id: &str, is_released: bool, gate: &mut Outbox) {
        let state = self.state.borrow_and_update();
        if !self.is_told && (state.has_changed() || is_released) {
            self.is_told = is_released || state.exit.is_some();
            let (output, is_running) = (state.last(MAX_SHOWN), !self.is_told);
            gate.notify(
                OUTPUT,
                &json!({"sessionId": self.session, "terminalId": id, "output": output, "isRunning": is_running}),
            );
        }
    }

    pub(super) fn kill(&self) -> Value {
        // The group may outlive the command. But if the command has ended and its id is in use, the id
        // is another process's.
        if self.state.borrow().exit.is_none() || kill(self.group, None).is_err() {
            _ = killpg(self.group, Signal::SIGKILL);
        }
        json!({})
    }

    pub(super) fn exit(&self) -> impl Future<Output = Value> + use<> {
        let mut state = self.state.clone();
        async move {
            let exit = state
                .wait_for(|state| state.exit.is_some())
                .await
                .ok()
                .and_then(|state| state.exit);
            status(exit.unwrap_or(Exit::Signal(Signal::SIGKILL)))
        }
    }
}

fn status(exit: Exit) -> Value {
    match exit {
        Exit::Code(code) => json!({"exitCode": code, "signal": null}),
        Exit::Signal(signal) => json!({"exitCode": null, "signal": signal.as_str()}),
    }
}

/// Keeps a command's output, and reports its exit once all that it wrote is in.
async fn collect(
    mut output: pipe::Receiver,
    limit: usize,
    mut exit: oneshot::Receiver<Exit>,
    report: watch::Sender<State>,
) {
    let keep = |bytes: Option<&[u8]>| {
        report.send_modify(|state| {
            state.output.extend(bytes.unwrap_or_default());
            let excess = state.output.len().saturating_sub(limit);
            state.truncated |= state.output.drain(..excess).len() > 0;
        });
    };
    // The buffer is as large as a pipe, so that one read empties it.
    let (mut chunk, mut open) = (vec![0; 64 << 10], true);
    while open || !exit.is_terminated() {
        tokio::select! {
            read = output.read(&mut chunk), if open => match read {
                Ok(count @ 1..) => keep(chunk.get(..count)),
                _ => open = false,
            },
            how = &mut exit, if !exit.is_terminated() => {
                keep(nix::unistd::read(&output, &mut chunk).ok().and_then(|count| chunk.get(..count)));
                report.send_modify(|state| state.exit = how.ok());
            }
        }
    }
}
