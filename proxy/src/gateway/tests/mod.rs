//! The gateway over real loopback sockets, against servers that each test starts.

mod bedrock;
mod destinations;
mod forward;
mod guests;
mod limits;
mod model;
mod tls;

use std::sync::Mutex;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::Role;
use crate::policy::Registries;

const KEY: &str = "sk-the-real-key-0123456789";
const STAND_IN: &str = "stand-in";
const SIGNED: &str = "x-api-key: stand-in\r\n";
const MESSAGES: &str = "POST /anthropic/v1/messages";
/// With this name in its allow list, the test is asked about every destination that is not listed.
const ASKS: &str = "asks.test";
const OK: &str = "200 OK\r\n\r\nhello";

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A request or a reply with a `content-length`, or nothing if the peer hung up.
async fn receive(stream: impl AsyncRead + Unpin) -> String {
    let (mut stream, mut text) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut text).await.unwrap_or(0) > 2 {}
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut text).await.unwrap();
    text
}

/// Gives every connection the same reply, and keeps what each one sent.
#[derive(Clone)]
struct Origin {
    port: u16,
    reply: String,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Origin {
    async fn start(reply: &str) -> Self {
        Self::behind(reply, |stream| async { Some(stream) }).await
    }

    async fn behind<S, F>(reply: &str, open: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send,
        F: Future<Output = Option<S>> + Send,
    {
        let (listener, port) = listen().await;
        let origin = Self { port, reply: format!("HTTP/1.1 {reply}"), heard: Arc::default() };
        let this = origin.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Some(mut stream) = open(stream).await else { continue };
                let request = receive(&mut stream).await;
                this.heard.lock().unwrap().push(request);
                let _ = stream.write_all(this.reply.as_bytes()).await;
                let _ = stream.shutdown().await;
            }
        });
        origin
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

struct Running {
    port: u16,
    events: mpsc::Receiver<audit::Kind>,
    questions: mpsc::Receiver<NewDestination>,
}

impl Running {
    async fn start(role: Role, base: &str, allow: &[&str]) -> Self {
        Self::with_key(KEY, role, base, allow).await
    }

    async fn with_key(key: &str, role: Role, base: &str, allow: &[&str]) -> Self {
        let routes = [Provider::Anthropic, Provider::OpenAi, Provider::Google, Provider::Bedrock]
            .map(|provider| Route {
                provider,
                base: base.parse().unwrap(),
                key: key.into(),
                stand_in: STAND_IN.into(),
            });
        let (sender, events) = mpsc::channel(1024);
        let (ask, mut questions) = mpsc::channel(1);
        // With nobody to ask, a destination that is not listed is refused.
        if !allow.contains(&ASKS) {
            questions.close();
        }
        let gateway = Gateway {
            budget: None,
            downloads: None,
            host_tool: None,
            new_destinations: Some(ask),
            loopback: None,
            routes: routes.into(),
            network: match role {
                Role::Guest => Network::WordsOnly,
                Role::Owner => Network::Listed {
                    destinations: allow.iter().map(|rule| rule.parse().unwrap()).collect(),
                    key: "sandbox.network.allow".into(),
                    asks: false,
                    registries: Registries::default(),
                },
            },
            events: sender,
        };
        let (listener, port) = listen().await;
        tokio::spawn(gateway.serve(Entrance::on_socket(listener.into_std().unwrap()).unwrap()));
        Self { port, events, questions }
    }

    async fn open(&self, sent: &str) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream
    }

    /// The whole reply, status line and headers included.
    async fn ask(&self, line: &str, headers: &str, body: &str) -> String {
        rest(self.open(&request(line, headers, body)).await).await
    }

    fn denials(&mut self) -> Vec<(String, String, Option<String>)> {
        let denial = |event| match event {
            audit::Kind::NetworkDenied { target, reason, key } => (target, reason, key),
            other => panic!("{other:?}"),
        };
        std::iter::from_fn(|| self.events.try_recv().ok()).map(denial).collect()
    }
}

/// HTTP/1.0, so that the reply is not in chunks and ends with the connection.
fn request(line: &str, headers: &str, body: &str) -> String {
    format!("{line} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

async fn rest(mut stream: TcpStream) -> String {
    let mut text = Vec::new();
    // A reset after the reply is no failure.
    let _ = stream.read_to_end(&mut text).await;
    String::from_utf8(text).unwrap()
}

fn status(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap_or(reply)
}
