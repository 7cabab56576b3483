//! Strips a guest's set-up and prompts, and what its client is offered, down to what a guest may use.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::Gate;
use crate::modes::Modes;
use crate::policy::{Ceiling, ClientTrust};
use crate::terminal_login::may_run_a_command;
use crate::wire::{Frame, Refusal};

/// It is invisible, and no agent takes it for white space, so the character after it does not start a word.
const WORD_JOINER: char = '\u{2060}';

impl Gate {
    /// Filters a frame that lists a session's modes, options or commands, down to those that its client
    /// may use.
    pub(super) fn for_client<'a>(
        &self,
        id: &str,
        frame: &Frame<'a>,
    ) -> Result<Cow<'a, str>, Refusal> {
        let is_guest = self.permits(id).is_some_and(|it| it.client == ClientTrust::WordsOnly);
        let Some(session) = self.sessions.get(id).filter(|_| is_guest) else {
            return Ok(frame.line.into());
        };
        frame.edit_unless_error(|members| match members.get_mut("update") {
            Some(Value::Object(update)) => narrow_choices(update, session.mode.modes()),
            _ => narrow_choices(members, session.mode.modes()),
        })
    }
}

/// Leaves in the answer to `initialize` only what the gate lets a guest do.
pub(super) fn narrow_hello(result: &mut Map<String, Value>) {
    let keep = |object: Option<&mut Value>, keys: &[&str]| {
        if let Some(Value::Object(object)) = object {
            object.retain(|key, _| keys.contains(&key.as_str()));
        }
    };
    let agent = ["loadSession", "promptCapabilities", "sessionCapabilities"];
    keep(result.get_mut("agentCapabilities"), &agent);
    let session =
        result.get_mut("agentCapabilities").and_then(|it| it.get_mut("sessionCapabilities"));
    keep(session, &["resume", "fork", "close", "delete"]);
    retain(result.get_mut("authMethods"), |method| !may_run_a_command(method));
}

fn narrow_choices(offer: &mut Map<String, Value>, modes: &Modes) {
    let restricted = modes.mode_for(Ceiling::Restricted);
    let text = |item: &Value, key| item.get(key).and_then(Value::as_str).map(String::from);
    let listed = offer.get_mut("modes").and_then(|modes| modes.get_mut("availableModes"));
    retain(listed, |mode| text(mode, "id").as_deref() == restricted);
    retain(offer.get_mut("availableCommands"), |_| false);
    retain(offer.get_mut("configOptions"), |option| {
        let id = text(option, "id");
        if id != modes.option {
            return id.is_some_and(|id| modes.model_options.contains(&id));
        }
        let is_restricted = |choice: &mut Value| text(choice, "value").as_deref() == restricted;
        retain(option.get_mut("options"), |choice| {
            retain(choice.get_mut("options"), is_restricted);
            is_restricted(choice) || choice.pointer("/options/0").is_some()
        });
        true
    });
}

fn retain(list: Option<&mut Value>, keeps: impl FnMut(&mut Value) -> bool) {
    if let Some(Value::Array(list)) = list {
        list.retain_mut(keeps);
    }
}

/// Strips a guest's set-up, since MCP servers are commands, `_meta` holds hooks, and extra directories
/// widen the workspace.
pub(super) fn bare_set_up(params: &mut Map<String, Value>) {
    params.retain(|key, _| key == "cwd" || key == "sessionId");
    params.insert("mcpServers".into(), json!([]));
}

/// Removes from a prompt all that an agent would act on before its model has seen it.
pub(super) fn words_only(params: &mut Map<String, Value>) -> Result<(), Refusal> {
    params.retain(|key, _| key == "prompt" || key == "sessionId");
    let blocks = params.get_mut("prompt").and_then(Value::as_array_mut);
    for block in blocks.ok_or_else(|| Refusal::params("`prompt` must be a list"))? {
        let at = |pointer| block.pointer(pointer).and_then(Value::as_str);
        let text = match at("/type") {
            Some("text") => at("/text"),
            Some("resource_link") => at("/uri"),
            Some("resource") => at("/resource/text"),
            Some(kind @ ("image" | "audio")) => {
                *block = json!({"type": kind, "data": at("/data"), "mimeType": at("/mimeType")});
                continue;
            }
            _ => None,
        };
        let text =
            text.ok_or_else(|| Refusal::role("a guest may send text, images and audio only"))?;
        *block = json!({"type": "text", "text": inert(text)});
    }
    Ok(())
}

/// Returns text that looks the same to a reader, but is no slash command, skill, shell escape or `@path`.
fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    let (mut started, mut in_word) = (false, false);
    for letter in text.chars() {
        if (!started && matches!(letter, '/' | '$' | '!')) || (letter == '@' && !in_word) {
            inert.push(WORD_JOINER);
        }
        inert.push(letter);
        // Agents differ in what they trim, so only a visible ASCII character counts.
        started |= letter.is_ascii_graphic();
        in_word = letter.is_ascii_alphanumeric();
    }
    inert
}
