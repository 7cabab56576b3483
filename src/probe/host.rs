//! Calls the MCP tool `host_exec`, as an agent with a shell of its own would.

use std::error::Error;

use serde_json::{Value, json};

/// The address of RingClaw's MCP server, if a session's set-up names it.
pub(super) fn server(set_up: &Value) -> Option<String> {
    let server =
        set_up["mcpServers"].as_array()?.iter().find(|server| server["name"] == "ringclaw")?;
    server["url"].as_str().map(String::from)
}

/// Returns the tool's text, as an error if the tool marks it as one.
pub(super) async fn run(
    server: Option<&str>,
    command: &str,
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let url = server.ok_or("this session has no host_exec")?;
    let params = json!({"name": "host_exec", "arguments": {"command": command}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let client = ringclaw_proxy::http_client().no_proxy().tls_certs_only([]).build()?;
    let request = client.post(url).header("accept", "application/json, text/event-stream");
    let body = request.json(&call).send().await?.error_for_status()?.text().await?;
    let event = body.lines().find_map(|line| line.strip_prefix("data:"));
    let answer: Value = serde_json::from_str(event.unwrap_or(&body))?;
    let text = answer.pointer("/result/content/0/text").and_then(Value::as_str);
    match text.ok_or_else(|| answer.to_string())? {
        text if answer.pointer("/result/isError") == Some(&Value::Bool(true)) => Err(text.into()),
        text => Ok(text.into()),
    }
}
