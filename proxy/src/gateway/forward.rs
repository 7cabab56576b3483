//! Other traffic: what `HTTPS_PROXY` and `HTTP_PROXY` send. No key is ever added here.

use std::io;
use std::net::SocketAddr;

use http_body_util::BodyExt;
use hyper::header::{HOST, HeaderValue};
use hyper::{Method, StatusCode, Uri, Version, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use url::Host;

use super::{CONNECT_LIMIT, Error, Rejection, Request, Response, Slot, strip_hop_headers};
use crate::policy::{HostRule, Network, host_of, is_public, parse_host};

pub(super) struct Forwarder {
    pub(super) network: Network,
    /// An agent that ignores `NO_PROXY` asks the gateway to forward its model calls to the gateway.
    pub(super) own: Option<SocketAddr>,
}

/// The host and any port, if the request is for a proxy.
pub(super) fn target(uri: &Uri) -> Option<String> {
    let host = uri.host()?;
    Some(uri.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")))
}

impl Forwarder {
    pub(super) async fn forward(
        &self,
        request: Request,
        slot: Slot,
    ) -> Result<Response, Rejection> {
        let (uri, tunnels) = (request.uri(), request.method() == Method::CONNECT);
        let port = match uri.scheme_str() {
            None if tunnels => uri.port_u16(),
            Some("http") if !tunnels => Some(uri.port_u16().unwrap_or(80)),
            _ => None,
        };
        let (host, port) = uri.host().and_then(parse_host).zip(port).ok_or_else(|| {
            Rejection::new(StatusCode::BAD_REQUEST, "send `CONNECT host:port`, or an http:// URL")
        })?;
        let failed = |error: Error| Rejection::failed(&host.to_string(), &*error);
        let addresses = self.resolve(&host, port).await?;
        let server = connect(&addresses).await.map_err(|error| failed(error.into()))?;
        if !tunnels {
            return relay(request, server).await.map_err(failed);
        }
        tokio::spawn(async move {
            let (_slot, mut server) = (slot, server);
            if let Ok(agent) = hyper::upgrade::on(request).await {
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(agent), &mut server).await;
            }
        });
        Ok(Response::default())
    }

    /// The addresses at which `host` may be reached. A name that is not listed is not looked up,
    /// since the look-up itself would carry words out.
    async fn resolve(&self, host: &Host, port: u16) -> Result<Vec<SocketAddr>, Rejection> {
        if let Some(own) = self.own.filter(|own| (&host_of(own.ip()), own.port()) == (host, port)) {
            return Ok(vec![own]);
        }
        let Network::Listed { hosts, key } = &self.network else {
            return Err(Rejection::forbidden("a guest has no network but the model"));
        };
        let listed = |host: &Host| hosts.iter().any(|rule| rule.allows(host, port));
        let unlisted = |why: &str, host| {
            Rejection::unlisted(why, &HostRule::only(host, port).to_string(), key)
        };
        if !listed(host) {
            return Err(unlisted("the sandbox may not reach this host", host.clone()));
        }
        let name = format!("{host}:{port}");
        let found = lookup_host(&name).await.map_err(|error| Rejection::failed(&name, &error))?;
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.partition(|address| is_public(address.ip()) || listed(&host_of(address.ip())));
        match refused.first() {
            Some(address) if allowed.is_empty() => {
                Err(unlisted("this host's address is not public", host_of(address.ip())))
            }
            _ => Ok(allowed),
        }
    }
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_LIMIT, TcpStream::connect(addresses)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Passes one plain HTTP request on, and its reply back, both as streams.
async fn relay(mut request: Request, server: TcpStream) -> Result<Response, Error> {
    // The host that was checked, whatever the agent wrote: one address can serve many.
    let host = HeaderValue::try_from(target(request.uri()).unwrap_or_default())?;
    strip_hop_headers(request.headers_mut());
    request.headers_mut().insert(HOST, host);
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let (mut sender, connection) = http1::handshake(TokioIo::new(server)).await?;
    tokio::spawn(connection);
    let mut response = sender.send_request(request).await?;
    strip_hop_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}
