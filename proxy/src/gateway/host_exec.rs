//! The MCP server `ringclaw`, whose one tool asks the gate to run a command on the host.

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::{READ_LIMIT, Rejection, Request, Response};
use crate::gate::HostExec;
use crate::wire;

/// Every address of the server starts with this.
pub(crate) const PATH: &str = "/mcp/";
const MAX_BODY: usize = 64 << 10;
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

/// Served at `/mcp/SECRET/SESSION`. Under Landlock, other programs can reach the port.
pub(crate) struct HostTool {
    pub(crate) secret: String,
    pub(crate) gate: mpsc::Sender<HostExec>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    #[serde(default)]
    method: String,
    #[serde(default)]
    params: Value,
}

impl HostTool {
    pub(super) async fn answer(&self, request: Request) -> Result<Response, Rejection> {
        let address = request.uri().path().strip_prefix(PATH).and_then(|rest| rest.split_once('/'));
        let address =
            address.filter(|(secret, _)| secret.as_bytes().ct_eq(self.secret.as_bytes()).into());
        let session = address.and_then(|(_, session)| session.parse().ok());
        let session = session.ok_or_else(|| Rejection::forbidden("no such MCP server"))?;
        if request.method() != Method::POST {
            return Ok(empty(StatusCode::METHOD_NOT_ALLOWED));
        }
        let body = timeout(READ_LIMIT, Limited::new(request.into_body(), MAX_BODY).collect()).await;
        let message =
            body.ok().and_then(|body| serde_json::from_slice(&body.ok()?.to_bytes()).ok());
        let unreadable = || {
            Rejection::new(
                StatusCode::BAD_REQUEST,
                format!("expected one JSON-RPC message of at most {MAX_BODY} bytes"),
            )
        };
        let Message { id: Some(id), method, params } = message.ok_or_else(unreadable)? else {
            return Ok(empty(StatusCode::ACCEPTED));
        };
        let result = match method.as_str() {
            "initialize" => {
                let agreed = VERSIONS
                    .into_iter()
                    .find(|version| params.get("protocolVersion") == Some(&json!(version)));
                let about = json!({"name": "ringclaw", "version": env!("CARGO_PKG_VERSION")});
                json!({"protocolVersion": agreed.unwrap_or(VERSIONS[0]), "capabilities": {"tools": {}}, "serverInfo": about})
            }
            "ping" => json!({}),
            "tools/list" => json!({"tools": [description()]}),
            "tools/call" if params.get("name") == Some(&json!("host_exec")) => {
                return Ok(self.call(id, session, &params));
            }
            _ => {
                let error = wire::Refusal::unknown_method("the only tool is host_exec");
                return Ok(whole(&json!({"jsonrpc": "2.0", "id": id, "error": error})));
            }
        };
        Ok(whole(&json!({"jsonrpc": "2.0", "id": id, "result": result})))
    }

    /// The response's headers go out at once, since an approval can take longer than a client waits for them.
    fn call(&self, id: Value, session: u64, params: &Value) -> Response {
        let (gate, arguments) = (self.gate.clone(), params.get("arguments").cloned());
        let run = async move {
            let (command, (reply, outcome)) =
                (serde_json::from_value(arguments.unwrap_or_default())?, oneshot::channel());
            _ = gate.send(HostExec { session, command, reply }).await;
            outcome.await.unwrap_or_else(|_| Err(wire::Refusal::failed("the proxy is ending")))
        };
        let event = stream::once(async move {
            let (text, failed) =
                run.await.map_or_else(|refusal| (refusal.message, true), |ran| report(&ran));
            let result = json!({"content": [{"type": "text", "text": text}], "isError": failed});
            let answer = json!({"jsonrpc": "2.0", "id": id, "result": result});
            Ok(Frame::data(Bytes::from(format!("event: message\ndata: {answer}\n\n"))))
        });
        typed(Response::new(StreamBody::new(event).boxed_unsync()), "text/event-stream")
    }
}

fn description() -> Value {
    json!({
        "name": "host_exec",
        "description": "Runs a shell command on the host, outside your sandbox. It works only after the user has sent /elevated on, and each command may wait for their approval. Use it only for what the sandbox cannot do.",
        "inputSchema": {
            "type": "object",
            "properties": {"command": {"type": "string"}, "cwd": {"type": "string"}},
            "required": ["command"],
        },
    })
}

/// The text for the model, and whether the command failed.
fn report(ran: &Value) -> (String, bool) {
    let output = ran.get("output").and_then(Value::as_str).unwrap_or_default();
    match ran.pointer("/exitStatus/exitCode").and_then(Value::as_i64) {
        Some(0) => (output.into(), false),
        Some(code) => (format!("{output}\nexit status {code}"), true),
        None => (format!("{output}\nended by a signal"), true),
    }
}

fn whole(message: &Value) -> Response {
    typed(
        Response::new(Full::from(message.to_string()).map_err(Into::into).boxed_unsync()),
        "application/json",
    )
}

fn typed(mut response: Response, kind: &'static str) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
