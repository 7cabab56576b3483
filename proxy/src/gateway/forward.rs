//! Other traffic: what `HTTPS_PROXY` and `HTTP_PROXY` send. No key is ever added here.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::{HOST, HeaderValue};
use hyper::{Method, StatusCode, Uri, Version, client::conn::http1};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpStream, ToSocketAddrs, UnixStream, lookup_host};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Host;

use super::outer::OuterProxy;
use super::{CONNECT_LIMIT, Error, Rejection, Request, Response, Slot, strip_hop_headers};
use crate::gate::NewDestination;
use crate::keeper::Loopback;
use crate::policy::{DestinationRule, Network, host_of, is_public, parse_host};

/// The longest name that DNS has.
const MAX_NAME: usize = 253;
/// Where a proxy is the only way out, a look-up may never be answered.
const LOOK_UP_BESIDE_A_PROXY: Duration = Duration::from_secs(2);

pub(super) struct Forwarder {
    pub(super) network: Network,
    /// An agent that ignores `NO_PROXY` asks the gateway to forward its model calls to the gateway.
    pub(super) own: SocketAddr,
    /// The providers' names. At the gateway's own port, each means the gateway.
    pub(super) own_names: Vec<String>,
    /// Where to ask about a destination that is not listed.
    pub(super) new_destinations: Option<mpsc::Sender<NewDestination>>,
    pub(super) loopback: Option<Loopback>,
    /// The host's own proxy variables.
    pub(super) outer: Matcher,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

enum Way {
    Direct(Vec<SocketAddr>),
    Through(Box<OuterProxy>),
}

/// Returns the destination and any port, if the request is for a proxy.
pub(super) fn target(uri: &Uri) -> Option<String> {
    let host = uri.host()?;
    Some(uri.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")))
}

/// Where a request for a proxy is to go.
pub(super) fn destination(uri: &Uri, tunnels: bool) -> Option<(Host, u16)> {
    let port = match uri.scheme_str() {
        None if tunnels => uri.port_u16(),
        Some("http") if !tunnels => Some(uri.port_u16().unwrap_or(80)),
        _ => None,
    };
    uri.host().and_then(parse_host).zip(port)
}

impl Forwarder {
    pub(super) async fn forward(
        &self,
        mut request: Request,
        slot: Slot,
    ) -> Result<Response, Rejection> {
        let (uri, tunnels) = (request.uri(), request.method() == Method::CONNECT);
        let (host, port) = destination(uri, tunnels).ok_or_else(|| {
            Rejection::new(StatusCode::BAD_REQUEST, "send `CONNECT host:port`, or an http:// URL")
        })?;
        let name = format!("{host}:{port}");
        let failed = |error: Error| Rejection::failed(&host.to_string(), &*error);
        if !tunnels {
            to_origin_form(&mut request).map_err(failed)?;
        }
        if let Some(server) = self.own_server(&host, port).await {
            return carry(request, server, slot, CancellationToken::new()).await.map_err(failed);
        }
        let (lease, way) = match (self.gateway_at(&host, port), &self.loopback) {
            // The gateway listens in the sandbox's network. On the host, that port may belong to
            // another program.
            (Some(own), Some(loopback)) => {
                let carried = async {
                    let server = timeout(CONNECT_LIMIT, loopback.connect(own)).await??;
                    carry(request, server, slot, CancellationToken::new()).await
                };
                return carried.await.map_err(failed);
            }
            (Some(own), None) => (CancellationToken::new(), Way::Direct(vec![own])),
            _ => (self.admit(&host, port).await?, self.find_way(&name, port, tunnels).await?),
        };
        let carried = async {
            let server = match &way {
                Way::Direct(addresses) => connect(&addresses[..]).await?,
                Way::Through(proxy) => connect(proxy.address()).await.map_err(OuterProxy::down)?,
            };
            match &way {
                Way::Through(proxy) if tunnels => {
                    return carry(request, proxy.tunnel(server, &name).await?, slot, lease).await;
                }
                Way::Through(proxy) => proxy.address_to(&name, &mut request)?,
                Way::Direct(_) => {}
            }
            carry(request, server, slot, lease).await
        };
        carried.await.map_err(failed)
    }

    /// A connection to a server in the sandbox, if `host` means that and one listens.
    async fn own_server(&self, host: &Host, port: u16) -> Option<UnixStream> {
        let address: IpAddr = match host {
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
            Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into())?,
        };
        let is_gateway = self.own.port() == port;
        let is_listed = self.lists(host, port) || self.lists(&host_of(address), port);
        let is_own = address.is_loopback() && !is_gateway && !is_listed;
        let loopback = self.loopback.as_ref().filter(|_| is_own)?;
        timeout(CONNECT_LIMIT, loopback.connect((address, port).into())).await.ok()?.ok()
    }

    /// The gateway's own address, if this means it.
    pub(super) fn gateway_at(&self, host: &Host, port: u16) -> Option<SocketAddr> {
        let is_named = matches!(host, Host::Domain(name) if self.own_names.contains(name));
        Some(self.own).filter(|own| own.port() == port && (is_named || *host == host_of(own.ip())))
    }

    pub(super) fn lists(&self, host: &Host, port: u16) -> bool {
        self.network.destinations().iter().any(|rule| rule.allows(host, port))
    }

    fn unlisted(&self, why: &str, host: Host, port: u16) -> Rejection {
        match &self.network {
            Network::WordsOnly => Rejection::forbidden("a guest has no network but the model"),
            Network::Listed { key, .. } => {
                Rejection::unlisted(why, &DestinationRule::only(host, port).to_string(), key)
            }
        }
    }

    /// Returns a token that is cancelled when the destination may no longer be reached. This comes
    /// before any DNS look-up, since the name that is looked up could itself leak data.
    async fn admit(&self, host: &Host, port: u16) -> Result<CancellationToken, Rejection> {
        if self.lists(host, port) {
            return Ok(CancellationToken::new());
        }
        let unlisted = || self.unlisted("the sandbox may not reach this host", host.clone(), port);
        let gate = self.new_destinations.as_ref().filter(|_| self.approval_could_help(host, port));
        let (reply, answer) = oneshot::channel();
        let question =
            NewDestination { host: DestinationRule::only(host.clone(), port).to_string(), reply };
        _ = gate.ok_or_else(unlisted)?.send(question).await;
        answer.await.map_err(|_| unlisted())?.map_err(Rejection::reported)
    }

    /// No approval opens an address that is not public.
    fn approval_could_help(&self, host: &Host, port: u16) -> bool {
        match host {
            Host::Domain(name) if name == "localhost" => {
                let addresses = [Host::Ipv4(Ipv4Addr::LOCALHOST), Host::Ipv6(Ipv6Addr::LOCALHOST)];
                addresses.iter().any(|address| self.lists(address, port))
            }
            Host::Domain(name) => name.len() <= MAX_NAME,
            Host::Ipv4(address) => is_public((*address).into()),
            Host::Ipv6(address) => is_public((*address).into()),
        }
    }

    async fn find_way(&self, name: &str, port: u16, tunnels: bool) -> Result<Way, Rejection> {
        let proxy = OuterProxy::for_destination(&self.outer, name, tunnels).map(Box::new);
        let limit = if proxy.is_some() { LOOK_UP_BESIDE_A_PROXY } else { CONNECT_LIMIT };
        let found = timeout(limit, lookup_host(name)).await.unwrap_or_else(|late| Err(late.into()));
        let found = match found {
            Ok(found) => found,
            Err(error) => {
                return proxy.map(Way::Through).ok_or_else(|| Rejection::failed(name, &error));
            }
        };
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.partition(|to| is_public(to.ip()) || self.lists(&host_of(to.ip()), port));
        let is_outside = allowed.iter().all(|to| is_public(to.ip()));
        match (refused.first(), proxy.filter(|_| is_outside)) {
            // An outer proxy would choose among all the addresses for itself.
            (Some(to), proxy) if allowed.is_empty() || proxy.is_some() => {
                Err(self.unlisted("this host's address is not public", host_of(to.ip()), port))
            }
            (_, Some(proxy)) => Ok(Way::Through(proxy)),
            (_, None) => Ok(Way::Direct(allowed)),
        }
    }
}

async fn connect(addresses: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_LIMIT, TcpStream::connect(addresses)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Joins the agent to `server`, for one request or as a tunnel, until `lease` is cancelled.
async fn carry(
    request: Request,
    mut server: impl Stream,
    slot: Slot,
    lease: CancellationToken,
) -> Result<Response, Error> {
    if request.method() != Method::CONNECT {
        return relay(request, server, lease).await;
    }
    tokio::spawn(lease.run_until_cancelled_owned(async move {
        let _slot = slot;
        if let Ok(agent) = hyper::upgrade::on(request).await {
            let _ = copy_bidirectional(&mut TokioIo::new(agent), &mut server).await;
        }
    }));
    Ok(Response::default())
}

/// Makes a request for a proxy into one for a server.
fn to_origin_form(request: &mut Request) -> Result<(), Error> {
    // Send the name that was checked, whatever the agent wrote, since one address can serve many sites.
    let host = HeaderValue::try_from(target(request.uri()).unwrap_or_default())?;
    strip_hop_headers(request.headers_mut());
    request.headers_mut().insert(HOST, host);
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    Ok(())
}

/// Passes one plain HTTP request on, and its reply back, both as streams.
async fn relay(
    request: Request,
    server: impl Stream,
    lease: CancellationToken,
) -> Result<Response, Error> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(server)).await?;
    tokio::spawn(lease.run_until_cancelled_owned(connection));
    let mut response = sender.send_request(request).await?;
    strip_hop_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}
