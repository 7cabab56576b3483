//! Keeps an owner's fetch tool from having the provider fetch, where the list of destinations has no say.

use serde::Deserialize;
use serde_json::Value;

use super::Rejection;

#[derive(Deserialize)]
struct Call {
    tools: Vec<Value>,
}

pub(super) fn refuse(body: &[u8]) -> Result<(), Rejection> {
    let tools = serde_json::from_slice(body).map(|Call { tools }| tools).unwrap_or_default();
    tools.iter().find_map(fetcher).map_or(Ok(()), |name| {
        Err(Rejection::forbidden(format!(
            "with {name:?} the provider would fetch pages past the sandbox's list; fetch them from the sandbox, as with curl"
        )))
    })
}

/// Anthropic and OpenRouter give such a tool a type, and Google gives it a field.
fn fetcher(tool: &Value) -> Option<&str> {
    let kind = tool.get("type").and_then(Value::as_str).filter(|it| it.contains("web_fetch"));
    kind.or_else(|| ["urlContext", "url_context"].into_iter().find(|it| tool.get(it).is_some()))
}
