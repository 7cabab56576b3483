//! What is left of a guest's set-up and prompts.

use serde_json::{Map, Value, json};

use crate::wire::Refusal;

/// Invisible, and no white space to any agent, so what follows it starts no word.
const WORD_JOINER: char = '\u{2060}';

/// MCP servers are commands, `_meta` holds hooks, and extra directories widen the workspace.
pub(super) fn bare_set_up(params: &mut Map<String, Value>) {
    params.retain(|key, _| key == "cwd" || key == "sessionId");
    params.insert("mcpServers".into(), json!([]));
}

/// Leaves a prompt nothing that an agent would act on before its model has seen it.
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

/// The same to a reader, but no slash command, skill, shell escape or `@path`.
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
