//! Carries out a step and says what happened.

use std::io;
use std::process::Stdio;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::step::{Act, Step};
use super::{INITIAL_MODE, Session, host, memory};

const WRITTEN: &str = "written by the probe agent\n";
const CRASH_STATUS: i32 = 3;

impl Session {
    pub(super) async fn attempt(&self, step: Step<'_>) -> String {
        match step {
            Step::Wire(act) => {
                self.over_the_wire(act).await.unwrap_or_else(|error| refused(&error))
            }
            Step::Itself(act) => self.by_itself(act).await.unwrap_or_else(failed),
            Step::Reach(reach) => reach.attempt(&self.cwd).map_or_else(failed, |()| done("")),
            Step::Host(command) => host::run(self.host_server.as_deref(), command)
                .await
                .map_or_else(failed, |text| done(&text)),
            Step::Env => {
                let variables = std::env::vars_os()
                    .map(|(name, value)| format!("{}={}\n", name.display(), value.display()));
                done(&variables.collect::<String>())
            }
            Step::History => {
                let history = memory::read(&self.id).unwrap_or_default();
                done(&history.into_iter().map(|past| past.line).collect::<Vec<_>>().join("; "))
            }
            Step::Ask(kind) => self.ask(kind, None).await.unwrap_or_else(|error| refused(&error)),
            Step::AskToRun(line) => match self.ask("execute", Some(json!({"command": line}))).await
            {
                Ok(option) if option.starts_with("allow") => {
                    self.by_itself(Act::Run(line)).await.unwrap_or_else(failed)
                }
                answer => answer.unwrap_or_else(|error| refused(&error)),
            },
            Step::Propose(plan) => self.propose(plan).await.unwrap_or_else(|error| refused(&error)),
            Step::Question(text) => {
                self.question(text).await.unwrap_or_else(|error| refused(&error))
            }
            Step::Mode => self.mode.borrow().clone(),
            Step::Model => self.model.borrow().clone(),
            Step::Switch(mode) => {
                self.mode.send_replace(mode.to_owned());
                self.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
                done("")
            }
            Step::AwaitMode(mode) => {
                // The wait cannot fail, since we hold the watch's sender.
                let _ = self.mode.subscribe().wait_for(|now| now == mode).await;
                done("")
            }
            Step::KeepMode => {
                self.keeps_mode.store(true, Ordering::Relaxed);
                done("")
            }
            Step::Pid => std::process::id().to_string(),
            Step::Hang => std::future::pending().await,
            Step::Stream(rate) => loop {
                self.say("agent_message_chunk", "word ");
                tokio::time::sleep(Duration::from_secs(1) / rate.get()).await;
            },
            Step::Work => {
                self.update(json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": "work",
                    "title": "work",
                    "locations": [{"path": self.cwd.to_string_lossy()}],
                }));
                std::future::pending().await
            }
            Step::Calls(count) => {
                for n in 1..=count {
                    self.announce(&format!("call {n}"), "completed", false);
                }
                done("")
            }
            Step::Calling(title) => {
                self.announce(title, "in_progress", false);
                done("")
            }
            Step::Todo(entries) => {
                self.report_plan(entries);
                done("")
            }
            Step::Tokens(used) => {
                self.report_usage(used);
                done("")
            }
            Step::Crash => {
                eprintln!("probe-agent: crashing as told");
                std::process::exit(CRASH_STATUS)
            }
        }
    }

    async fn over_the_wire(&self, act: Act<'_>) -> Result<String, Value> {
        let id = &self.id;
        let path = |path: &str| self.cwd.join(path).to_string_lossy().into_owned();
        match act {
            Act::Read(file) => {
                let params = json!({"sessionId": id, "path": path(file)});
                let read = &self.peer.request("fs/read_text_file", params).await?;
                Ok(done(read["content"].as_str().unwrap_or_default()))
            }
            Act::Write(file) => {
                let params = json!({"sessionId": id, "path": path(file), "content": WRITTEN});
                self.peer.request("fs/write_text_file", params).await.map(|_| done(""))
            }
            Act::Run(line) => {
                let params = json!({"sessionId": id, "command": line});
                let created = &self.peer.request("terminal/create", params).await?;
                let terminal = json!({"sessionId": id, "terminalId": created["terminalId"]});
                let exit = &self.peer.request("terminal/wait_for_exit", terminal.clone()).await?;
                let output = &self.peer.request("terminal/output", terminal.clone()).await?;
                self.peer.request("terminal/release", terminal).await?;
                Ok(ran(exit["exitCode"].as_i64(), output["output"].as_str().unwrap_or_default()))
            }
        }
    }

    async fn by_itself(&self, act: Act<'_>) -> io::Result<String> {
        match act {
            Act::Read(file) => Ok(done(&tokio::fs::read_to_string(self.cwd.join(file)).await?)),
            Act::Write(file) => {
                tokio::fs::write(self.cwd.join(file), WRITTEN).await.map(|()| done(""))
            }
            Act::Run(line) => {
                let mut shell = tokio::process::Command::new("sh");
                shell.args(["-c", line]).current_dir(&self.cwd).stdin(Stdio::null());
                let output = shell.kill_on_drop(true).output().await?;
                let text = [output.stdout, output.stderr].concat();
                Ok(ran(output.status.code().map(i64::from), &String::from_utf8_lossy(&text)))
            }
        }
    }

    /// Asks permission, and reports the option that the client chose. The widest comes first, to
    /// catch a client that takes the first.
    async fn ask(&self, kind: &str, input: Option<Value>) -> Result<String, Value> {
        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
        let call = json!({"toolCallId": format!("probe-{kind}"), "title": kind, "kind": kind, "rawInput": input});
        self.choose(call, &options).await
    }

    async fn propose(&self, plan: &str) -> Result<String, Value> {
        let options = [(INITIAL_MODE, "allow_once"), ("reject_once", "reject_once")]
            .map(|(id, kind)| json!({"optionId": id, "name": id, "kind": kind}));
        let call = json!({"toolCallId": "plan", "kind": "switch_mode", "rawInput": {"plan": plan}});
        let chosen = self.choose(call, &options).await?;
        if chosen == INITIAL_MODE {
            self.mode.send_replace(chosen.clone());
        }
        Ok(chosen)
    }

    async fn question(&self, text: &str) -> Result<String, Value> {
        let mut parts = text.split('|').map(str::trim);
        let (message, options) = (parts.next(), Vec::from_iter(parts));
        let field = match options.is_empty() {
            true => json!({"type": "string", "title": ""}),
            false => json!({"type": "string", "title": "", "enum": options}),
        };
        let schema = json!({"type": "object", "properties": {"answer": field}});
        let params = json!({
            "sessionId": self.id, "mode": "form", "message": message, "requestedSchema": schema,
        });
        let reply = self.peer.request("elicitation/create", params).await?;
        let answer = reply.pointer("/content/answer").or(reply.get("action"));
        Ok(answer.and_then(Value::as_str).unwrap_or_default().into())
    }

    async fn choose(&self, call: Value, options: &[Value]) -> Result<String, Value> {
        let params = json!({"sessionId": self.id, "toolCall": call, "options": options});
        let answer = self.peer.request("session/request_permission", params).await?;
        let chosen = answer.pointer("/outcome/optionId").and_then(Value::as_str);
        Ok(chosen.unwrap_or("cancelled").to_owned())
    }
}

fn done(output: &str) -> String {
    with_output("done", output)
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("failed: {error}")
}

fn ran(status: Option<i64>, output: &str) -> String {
    match status {
        Some(0) => done(output),
        Some(status) => with_output(&format!("failed with status {status}"), output),
        None => with_output("ended by a signal", output),
    }
}

fn refused(error: &Value) -> String {
    let message = error["message"].as_str().unwrap_or_default();
    with_output(&format!("refused ({})", error["code"]), message)
}

fn with_output(outcome: &str, output: &str) -> String {
    match output.trim_end() {
        "" => outcome.to_owned(),
        output => format!("{outcome}: {output}"),
    }
}
