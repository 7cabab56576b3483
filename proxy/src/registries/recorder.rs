//! An HTTP proxy that only notes what a package manager asks for, and answers that it is not there.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Authority;

/// A package manager asks each of its registries once or twice.
const MAX_NOTED: usize = 64;

pub(super) struct Recorder {
    pub(super) port: u16,
    noted: mpsc::Receiver<Url>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Listener {
    authority: Arc<Authority>,
    note: mpsc::Sender<Url>,
}

impl Recorder {
    pub(super) async fn start(authority: Arc<Authority>) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, (note, noted)) = (socket.local_addr()?.port(), mpsc::channel(MAX_NOTED));
        let listener = Listener { authority, note };
        let serving = tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                listener.clone().serve(stream, String::new());
            }
        });
        Ok(Self { port, noted, _serving: AbortOnDropHandle::new(serving) })
    }

    pub(super) fn finish(mut self) -> Vec<Url> {
        std::iter::from_fn(|| self.noted.try_recv().ok()).collect()
    }
}

impl Listener {
    /// Within a tunnel, a request has only a path, and `origin` goes before it.
    fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, origin: String) {
        let answer = service_fn(move |request: Request<Incoming>| {
            let mut response = Response::new(Empty::<Bytes>::new());
            if request.method() == Method::CONNECT {
                tokio::spawn(self.clone().open(request));
            } else {
                *response.status_mut() = StatusCode::NOT_FOUND;
                _ = format!("{origin}{}", request.uri()).parse().map(|url| self.note.try_send(url));
            }
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), answer).with_upgrades(),
        );
    }

    async fn open(self, request: Request<Incoming>) -> Option<()> {
        let origin = format!("https://{}", request.uri().authority()?);
        let acceptor = self.authority.acceptor(request.uri().host()?).ok()?;
        let tunnel = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        self.serve(acceptor.accept(tunnel).await.ok()?, origin);
        Some(())
    }
}
