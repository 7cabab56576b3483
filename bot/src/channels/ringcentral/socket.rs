//! Drives the session over a real WebSocket, and connects again when that ends.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, StatusCode, Upgraded, Url};
use serde::Deserialize;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tracing::{info, warn};

use super::rate::Group;
use super::rest::TIMEOUT;
use super::session::{Event, Output, Session};
use super::{Connection, Error, Rest};
use crate::channels::Link;

/// How long the socket may be silent before we ping.
const QUIET: Duration = Duration::from_secs(30);
/// How long the other side has to answer.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// How many refusals in a row are tried again, once the bot has been connected.
const REFUSALS: u32 = 3;
const MAX_MESSAGE: usize = 4 << 20;

type Socket = WebSocketStream<Upgraded>;

/// Passes events on, until a fault that no retry can mend.
pub(super) async fn listen(
    rest: &Rest,
    events: mpsc::Sender<Event>,
    state: &watch::Sender<Connection>,
) -> Error {
    let (mut session, mut failures) = (Session::default(), 0);
    // Allow no refusal before the first connection: it means a fault in the set-up, which whoever
    // starts the bot should see.
    let mut spare_refusals = 0;
    loop {
        let Err(error) = match connect(rest, session.begin()).await {
            Ok(socket) => converse(socket, &mut session, &events, state).await,
            Err(error) => Err(error),
        };
        match (error.is_transient(), spare_refusals) {
            _ if session.is_live() => spare_refusals = REFUSALS,
            (true, _) => {}
            (false, 0) => return error,
            (false, _) => spare_refusals -= 1,
        }
        // Connecting again at once is safe: the Auth group's budget sets the pace.
        let pause = if session.is_live() { Duration::ZERO } else { error.pause(failures) };
        failures = if session.is_live() { 0 } else { failures.saturating_add(1) };
        warn!(%error, ?pause, "not connected to RingCentral; trying again");
        state.send_replace(Connection::Retrying { reason: error.to_string() });
        sleep(pause).await;
    }
}

/// The upgrade goes through the REST client, and so shares its TLS roots and proxy.
async fn connect(rest: &Rest, wsc: Option<&str>) -> Result<Socket, Error> {
    #[derive(Deserialize)]
    struct Ticket {
        uri: String,
        ws_access_token: String,
    }

    let call = rest.call(Method::POST, Group::Auth, "restapi/oauth/wstoken", &[]);
    let Ticket { uri, ws_access_token } = rest.once(&call).await.map_err(|error| match error {
        Error::Refused { status: StatusCode::FORBIDDEN, reason, .. } => Error::Scope(reason),
        other => other,
    })?;
    let mut url = address(&uri, &rest.server).ok_or(Error::Malformed("not a wss address"))?;
    url.query_pairs_mut()
        .append_pair("access_token", &ws_access_token)
        .extend_pairs(wsc.map(|token| ("wsc", token)));
    let request = (rest.http.get(url))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let response = timeout(TIMEOUT, request.send()).await.map_err(|_| lost("timed out"))??;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(lost(&format!("was refused with {}", response.status())));
    }
    let limits = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE));
    Ok(Socket::from_raw_socket(response.upgrade().await?, Role::Client, Some(limits)).await)
}

/// Accepts an unencrypted socket only if the configured server is unencrypted too.
fn address(uri: &str, server: &Url) -> Option<Url> {
    let mut url = Url::parse(uri).ok()?;
    let scheme = match url.scheme() {
        "wss" => "https",
        "ws" if url.host() == server.host() => server.scheme(),
        _ => return None,
    };
    url.set_scheme(scheme).ok().map(|()| url)
}

async fn converse(
    mut socket: Socket,
    session: &mut Session,
    events: &mpsc::Sender<Event>,
    state: &watch::Sender<Connection>,
) -> Result<std::convert::Infallible, Error> {
    let (ready_by, mut pinged) = (Instant::now() + TIMEOUT, false);
    let (_, mut wanted) = watch::channel(0);
    loop {
        let was_live = session.is_live();
        let wait = if pinged { ANSWER_LIMIT } else { QUIET };
        let deadline = if was_live { Instant::now() + wait } else { ready_by };
        let heard = tokio::select! {
            heard = timeout_at(deadline, socket.next()) => heard,
            Ok(()) = wanted.changed() => {
                let number = wanted.borrow().to_string();
                send(&mut socket, Message::Ping(number.into())).await?;
                pinged = true;
                continue;
            }
        };
        let silent = heard.is_err();
        let mut outputs = match heard {
            Err(_) if was_live && !pinged => vec![Output::Ping],
            Err(_) => return Err(lost("went silent")),
            Ok(None | Some(Ok(Message::Close(_)))) => return Err(lost("was closed")),
            Ok(Some(message)) => match message? {
                Message::Text(text) => session.receive(&text)?,
                Message::Pong(echo) => match String::from_utf8_lossy(&echo).parse() {
                    Ok(number) => vec![Output::Tell(Event::Pong(number))],
                    Err(_) => session.pong(),
                },
                _ => Vec::new(),
            },
        };
        pinged = silent;
        if session.is_live() && !was_live {
            let link;
            (link, wanted) = Link::open();
            outputs.push(Output::Tell(Event::Live(link)));
        }
        for output in outputs {
            let message = match output {
                Output::Send(text) => Message::text(text),
                Output::Ping => Message::Ping(Default::default()),
                Output::Tell(event) => {
                    // A full queue blocks the socket. Recovery later fetches whatever that loses.
                    events.send(event).await.map_err(|_| lost("has no reader"))?;
                    continue;
                }
            };
            send(&mut socket, message).await?;
        }
        if session.is_live() && !was_live {
            info!("connected to RingCentral");
            state.send_replace(Connection::Connected);
        }
    }
}

async fn send(socket: &mut Socket, message: Message) -> Result<(), Error> {
    Ok(timeout(ANSWER_LIMIT, socket.send(message)).await.map_err(|_| lost("is stuck"))??)
}

fn lost(how: &str) -> Error {
    Error::Network(format!("the WebSocket {how}"))
}

impl From<tungstenite::Error> for Error {
    fn from(error: tungstenite::Error) -> Self {
        lost(&format!("failed: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_is_in_the_clear_only_where_the_server_is() {
        let scheme = |uri, server: &str| {
            address(uri, &server.parse().unwrap()).map(|url| url.scheme().to_owned())
        };
        assert_eq!(scheme("wss://ws.example.test/ws", "https://example.test").unwrap(), "https");
        assert_eq!(scheme("ws://127.0.0.1:2/ws", "http://127.0.0.1:1").unwrap(), "http");
        assert_eq!(scheme("ws://example.test/ws", "https://example.test").unwrap(), "https");
        assert_eq!(scheme("ws://example.test/ws", "http://127.0.0.1:1"), None);
    }
}
