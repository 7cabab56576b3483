//! The WebSocket: one subscription, which outlives its connection and can be recovered.

use std::collections::{HashMap, VecDeque};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_tungstenite::tungstenite::handshake::server::Request;
use tokio_tungstenite::tungstenite::{Message, Result};
use url::form_urlencoded;

use super::world::{now, on_the_wire};
use super::{BOT_ID, SECRET_MARK, Shared, text_of};

const POSTS: &str = "/team-messaging/v1/posts";
const RECOVERY_BUFFER: usize = 100;

#[derive(Default)]
pub(crate) struct Sockets {
    /// The error code that answers a request to subscribe.
    pub(crate) refusal: Option<&'static str>,
    pub(crate) connections: usize,
    pub(crate) recoveries: usize,
    pub(crate) pongs: usize,
    pub(crate) pings: usize,
    /// Keeps a muted connection open.
    muted: Option<UnboundedSender<Message>>,
    live: Option<UnboundedSender<Message>>,
    subscribed: bool,
    missed: VecDeque<Value>,
    /// Only the newest recovery token works.
    token: Option<String>,
    sequence: u64,
}

impl Sockets {
    pub(crate) fn is_listening(&self) -> bool {
        self.live.is_some() && self.subscribed
    }

    /// Drops the connection with no goodbye.
    pub(crate) fn cut(&mut self) {
        self.live = None;
    }

    /// Keeps the connection, and sends nothing more on it, not even a pong.
    pub(crate) fn mute(&mut self) {
        self.muted = self.live.take();
    }

    /// Drops the connection, and makes its recovery fail.
    pub(crate) fn forget(&mut self) {
        self.cut();
        self.token = None;
    }

    /// Ends the connection as the daily timeout does.
    pub(crate) fn time_out(&mut self) {
        self.fail("WSG-903");
    }

    pub(crate) fn ping(&self) {
        self.send(Message::Ping("there?".into()));
    }

    pub(super) fn notify(&mut self, uuid: &str, body: &Value) {
        let frame = json!([
            {"type": "ServerNotification", "messageId": uuid, "status": 200},
            {"uuid": uuid, "event": POSTS, "timestamp": now(), "subscriptionId": "sub-1",
             "ownerId": BOT_ID, "body": body},
        ]);
        if self.is_listening() {
            self.say(&frame);
        } else if self.subscribed {
            self.missed.push_back(frame);
            self.missed.drain(..self.missed.len().saturating_sub(RECOVERY_BUFFER));
        }
    }

    fn open(&mut self, live: UnboundedSender<Message>, recover: Option<&String>) {
        self.live = Some(live);
        self.connections += 1;
        let mut details = json!({
            "creationTime": "2026-05-04T10:00:00.000+0000", "maxConnectionsPerSession": 50,
            "recoveryBufferSize": RECOVERY_BUFFER, "recoveryTimeout": 180, "idleTimeout": 1800,
            "absoluteTimeout": 86400, "maxActiveRequests": 10,
        });
        self.subscribed &= recover.is_some() && recover == self.token.as_ref();
        if self.subscribed {
            self.recoveries += 1;
            details["recoveryState"] = json!("Successful");
        } else if recover.is_some() {
            details["recoveryState"] = json!("Failed");
            details["recoveryErrorCode"] = json!("WSG-1005");
        }
        self.sequence = 0;
        let header = json!({"type": "ConnectionDetails", "status": 200, "wsc": self.renew()});
        self.say(&json!([header, details]));
        for frame in std::mem::take(&mut self.missed).iter().filter(|_| self.subscribed) {
            self.say(frame);
        }
    }

    fn hear(&mut self, frame: &Value) {
        let (header, body) = (&frame[0], &frame[1]);
        match text_of(&header["type"]) {
            _ if !header["messageId"].is_string() => self.fail("WSG-400"),
            "Heartbeat" => self.say(&json!([header])),
            "ClientRequest" => {
                let sound = header["method"] == "POST"
                    && text_of(&header["path"]).trim_end_matches('/')
                        == "/restapi/v1.0/subscription"
                    && body["eventFilters"] == json!([POSTS])
                    && body["deliveryMode"]["transportType"] == "WebSocket";
                let (status, reply) = match self.refusal {
                    Some(code) => (403, json!({"errorCode": code, "message": "refused"})),
                    None if sound => {
                        (200, json!({"id": "sub-1", "status": "Active", "creationTime": now()}))
                    }
                    None => (400, json!({"errorCode": "SUB-508", "message": "refused"})),
                };
                self.subscribed = status == 200;
                let header = json!({
                    "type": "ClientRequest", "messageId": header["messageId"], "status": status,
                    "wsc": self.renew(),
                });
                self.say(&json!([header, reply]));
            }
            _ => self.fail("WSG-400"),
        }
    }

    fn renew(&mut self) -> Value {
        self.sequence += 1;
        self.token = Some(format!("wsc-{SECRET_MARK}+{}/{}=", self.connections, self.sequence));
        json!({"token": self.token, "sequence": self.sequence})
    }

    fn fail(&mut self, code: &str) {
        self.say(&json!([{"type": "Error"}, {"errorCode": code, "message": "closing"}]));
        self.send(Message::Close(None));
        self.cut();
    }

    fn say(&self, frame: &Value) {
        self.send(Message::text(on_the_wire(frame)));
    }

    fn send(&self, message: Message) {
        if let Some(live) = &self.live {
            _ = live.send(message);
        }
    }
}

pub(super) async fn serve(listener: TcpListener, world: Shared) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(converse(stream, world.clone()));
    }
}

async fn converse(stream: TcpStream, world: Shared) -> Result<()> {
    let mut query = HashMap::new();
    let handshake = tokio_tungstenite::accept_hdr_async(stream, |request: &Request, response| {
        let written = request.uri().query().unwrap_or_default();
        query.extend(form_urlencoded::parse(written.as_bytes()).into_owned());
        Ok(response)
    });
    let mut socket = handshake.await?;
    let ticket = query.get("access_token").and_then(|id| world.lock().tokens.tickets.remove(id));
    if ticket != Some(BOT_ID) {
        return socket.close(None).await;
    }
    let (live, mut outgoing) = unbounded_channel();
    let (ours, mut silent) = (live.downgrade(), false);
    world.lock().sockets.open(live, query.get("wsc"));
    loop {
        tokio::select! {
            biased;
            message = outgoing.recv() => match message {
                Some(message) => socket.send(message).await?,
                None => return Ok(()),
            },
            // A pong goes out with the next read.
            heard = socket.next(), if !silent => {
                let sockets = &mut world.lock().sockets;
                match heard {
                    // Another connection may have taken this one's place.
                    _ if outgoing.is_closed() => if !matches!(heard, Some(Ok(_))) { return Ok(()) },
                    Some(Ok(Message::Text(text))) => {
                        sockets.hear(&serde_json::from_str(&text).unwrap_or_default());
                    }
                    Some(Ok(Message::Pong(_))) => sockets.pongs += 1,
                    Some(Ok(Message::Ping(_))) => {
                        sockets.pings += 1;
                        let muted = sockets.muted.as_ref().zip(ours.upgrade());
                        silent = muted.is_some_and(|(muted, ours)| muted.same_channel(&ours));
                    }
                    Some(Ok(_)) => {}
                    Some(Err(_)) | None => sockets.cut(),
                }
            }
        }
    }
}
