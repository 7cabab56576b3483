//! `initialize`: the version, and what each side is told that the other can do.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Gate, Passed, ToAgent, guest};
use crate::policy::ClientTrust;
use crate::wire::{Exact, Frame, Id, Refusal};

/// What the keeper serves, because the client cannot.
#[derive(Clone, Copy)]
pub(super) struct Served {
    pub(super) read: bool,
    pub(super) write: bool,
    pub(super) terminal: bool,
}

impl Served {
    pub(super) const ALL: Self = Self { read: true, write: true, terminal: true };
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hello {
    protocol_version: Value,
    client_capabilities: Exact<Capabilities>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    fs: Exact<Files>,
    terminal: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Files {
    read_text_file: Option<bool>,
    write_text_file: Option<bool>,
}

impl Gate {
    pub(super) fn initialize<'a>(&mut self, frame: &Frame<'a>) -> Passed<'a> {
        let Hello { protocol_version, client_capabilities: Exact(theirs) } = frame.params()?;
        let lacks = |capability| capability != Some(true);
        let served = Served {
            read: lacks(theirs.fs.0.read_text_file),
            write: lacks(theirs.fs.0.write_text_file),
            terminal: lacks(theirs.terminal),
        };
        // The keeper serves a sandboxed agent, since the client would act outside the sandbox.
        self.served = if self.rules.folders.is_some() { Served::ALL } else { served };
        if protocol_version == 1 && !(served.read || served.write || served.terminal) {
            return Ok((frame.line.into(), ToAgent::Initialize));
        }
        let line = frame.edit(|params| {
            if protocol_version.as_u64().is_some_and(|version| version > 1) {
                spell_as_v1(params);
            }
            params.insert("protocolVersion".into(), 1.into());
            // An agent that is offered no `fs` or `terminal` does the same by itself, unseen.
            merge(
                params.entry("clientCapabilities").or_insert(Value::Null),
                json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true}),
            );
            Ok(())
        })?;
        Ok((line.into(), ToAgent::Initialize))
    }

    pub(super) fn initialized(&mut self, request: &Id, frame: &Frame<'_>) {
        let version = frame.outcome::<Hello>().unwrap_or_default().protocol_version;
        if frame.error.is_some() || version == 1 {
            let reply = match self.rules.permits.client {
                ClientTrust::AsSent => self.lead_logins(frame),
                ClientTrust::WordsOnly => frame.edit_unless_error(guest::narrow_hello),
            };
            return self.out.client.pass(request, reply);
        }
        let why = format!(
            "the agent answered with ACP version {}, and ringclaw-proxy speaks only 1: use a release of the agent that does",
            version.as_u64().map_or("unknown".into(), |number| number.to_string())
        );
        self.out.client.refuse(request, &Refusal::failed(&why));
        self.out.stop = Some(why);
    }

    fn lead_logins<'a>(&self, frame: &Frame<'a>) -> Result<Cow<'a, str>, Refusal> {
        let (rules, mut has_changed) = (&self.rules, false);
        let sandboxed = rules.folders.is_some();
        let edited = frame.edit_unless_error(|hello| {
            if let Some(Value::Array(methods)) = hello.get_mut("authMethods") {
                has_changed = rules.invocation.lead(methods, rules.profile, sandboxed);
            }
        });
        // If a key is repeated, the client must get the value that was judged.
        if has_changed || sandboxed { edited } else { Ok(frame.line.into()) }
    }
}

/// Moves what version 2 has renamed. Where a client gives both spellings, the older one wins.
fn spell_as_v1(params: &mut Map<String, Value>) {
    let terminal_login =
        params.get_mut("capabilities").and_then(|it| it.pointer_mut("/auth/terminal"));
    if let Some(offered) = terminal_login {
        *offered = (offered.is_object() || *offered == true).into();
    }
    for (newer, older) in [("capabilities", "clientCapabilities"), ("info", "clientInfo")] {
        if let Some(mut value) = params.remove(newer) {
            if let Some(given) = params.remove(older).filter(Value::is_object) {
                merge(&mut value, given);
            }
            params.insert(older.into(), value);
        }
    }
}

/// Puts the keys of `over` into `under`, at any depth, and keeps the others.
fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                merge(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over,
    }
}
