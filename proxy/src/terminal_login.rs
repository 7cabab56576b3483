//! ACP's terminal login: the client starts the agent's command again, on a terminal, with the
//! arguments of the method that the user chose. That command is now the proxy's.
//!
//! A method's program, arguments and variables are the agent's words, and the client would use them
//! on the host. So they travel sealed in one argument, which only the second proxy opens.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::profile::Profile;

/// No character of the sealed argument means anything to a shell.
const SEAL: &str = "--ringclaw-login=";
/// The older form, in a method's `_meta`, which names a whole command.
const WHOLE_COMMAND: &str = "terminal-auth";

/// What a client asks the proxy to run in the agent's place, to log it in.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TerminalLogin {
    /// With none, `args` follow the agent's whole command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env: BTreeMap<String, String>,
    /// Whether a sandboxed agent chose this command, so that it must never run on the host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_confined: bool,
}

impl TerminalLogin {
    /// Takes a login's arguments off the end of `command`, which leaves the agent's own.
    ///
    /// A terminal alone makes no login, since a client may speak ACP on one.
    pub fn take(command: &mut Vec<String>, on_terminal: bool) -> Result<Option<Self>, String> {
        let Some(sealed) = command.iter().skip(1).last().and_then(|it| it.strip_prefix(SEAL))
        else {
            let count = Profile::of(command).login_words(command.get(1..).unwrap_or_default());
            let args =
                count.filter(|_| on_terminal).map(|it| command.split_off(command.len() - it));
            return Ok(args.map(|args| Self { args, ..Self::default() }));
        };
        if !on_terminal {
            return Err("a login needs a terminal: run this command in one".into());
        }
        let opened = URL_SAFE_NO_PAD.decode(sealed).ok();
        let login = opened.and_then(|text| serde_json::from_slice(&text).ok());
        command.pop();
        login.map(Some).ok_or_else(|| format!("{SEAL} is damaged: log in from the editor again"))
    }

    /// Reads a login from a method's JSON, and leaves out any value of the wrong type.
    fn of(form: &Value, command: Option<&Value>, is_confined: bool) -> Self {
        let text = |value: &Value| value.as_str().map(String::from);
        let args = form.get("args").and_then(Value::as_array).into_iter().flatten();
        let env = form.get("env").and_then(Value::as_object).into_iter().flatten();
        Self {
            command: command.and_then(text),
            args: args.filter_map(text).collect(),
            env: env.filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect(),
            is_confined,
        }
    }

    fn sealed(&self) -> String {
        format!("{SEAL}{}", URL_SAFE_NO_PAD.encode(json!(self).to_string()))
    }
}

/// How this proxy was started, and so how a client can start it again.
#[derive(Default)]
pub(crate) struct Invocation {
    program: String,
    args: Vec<String>,
    /// The variables by which it found its config and its agent.
    env: BTreeMap<&'static str, String>,
}

impl Invocation {
    pub(crate) fn ours() -> std::io::Result<Self> {
        let set = |name| Some((name, std::env::var(name).ok()?));
        Ok(Self {
            program: std::env::current_exe()?.to_string_lossy().into(),
            args: std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into()).collect(),
            env: ["PATH", "RINGCLAW_HOME"].into_iter().filter_map(set).collect(),
        })
    }

    /// Rewrites the terminal logins among `methods` to run through the proxy, and says whether any changed.
    pub(crate) fn lead(
        &self,
        methods: &mut Vec<Value>,
        profile: &Profile,
        sandboxed: bool,
    ) -> bool {
        let mut has_changed =
            methods.extract_if(.., |it| sandboxed && is_misshapen(it)).count() > 0;
        for method in methods {
            let new = match sandboxed {
                true => self.sealed(method),
                false => recognisable(method, profile),
            };
            has_changed |= new.map(|new| *method = new).is_some();
        }
        has_changed
    }

    /// Returns the method with its command, arguments and variables sealed. Only its names stay as they were.
    fn sealed(&self, method: &Value) -> Option<Value> {
        let meta = method.get("_meta").unwrap_or(&Value::Null);
        let appended = [method, meta].into_iter().find(|form| is_terminal(form));
        let whole = meta.get(WHOLE_COMMAND);
        appended.or(whole)?;
        let kept = |name: &str| Some((name.to_owned(), method.get(name)?.clone()));
        let mut new: Map<_, _> =
            ["id", "name", "description"].into_iter().filter_map(kept).collect();
        let mut new_meta = Map::new();
        if let Some(form) = appended {
            let place = if is_terminal(method) { &mut new } else { &mut new_meta };
            place.insert("type".into(), "terminal".into());
            place.insert("args".into(), json!([TerminalLogin::of(form, None, true).sealed()]));
        }
        if let Some(form) = whole {
            let login = TerminalLogin::of(form, form.get("command"), true);
            let args = [&self.args[..], &[login.sealed()]].concat();
            let label = form.get("label").and_then(Value::as_str).unwrap_or("Log in");
            let ours =
                json!({"command": self.program, "args": args, "env": self.env, "label": label});
            new_meta.insert(WHOLE_COMMAND.into(), ours);
        }
        new.extend((!new_meta.is_empty()).then(|| ("_meta".into(), new_meta.into())));
        Some(new.into())
    }
}

/// Whether a client could take this method to mean that it should run a command.
pub(crate) fn may_run_a_command(method: &Value) -> bool {
    let meta = method.get("_meta").unwrap_or(&Value::Null);
    is_misshapen(method)
        || is_terminal(method)
        || is_terminal(meta)
        || meta.get(WHOLE_COMMAND).is_some()
}

/// Some parsers read a list as a record, and a number as a type.
fn is_misshapen(method: &Value) -> bool {
    let is =
        |key, test: fn(&Value) -> bool| method.get(key).is_none_or(|it| it.is_null() || test(it));
    !(method.is_object() && is("type", Value::is_string) && is("_meta", Value::is_object))
}

fn is_terminal(form: &Value) -> bool {
    form.get("type").is_some_and(|kind| kind == "terminal")
}

/// An unsandboxed agent keeps its method as it is, unless the second proxy would not recognise it as a login.
fn recognisable(method: &Value, profile: &Profile) -> Option<Value> {
    let login = TerminalLogin { env: BTreeMap::new(), ..TerminalLogin::of(method, None, false) };
    let is_unknown = is_terminal(method) && profile.login_words(&login.args).is_none();
    let mut new = method.as_object().filter(|_| is_unknown)?.clone();
    new.insert("args".into(), json!([login.sealed()]));
    Some(new.into())
}
