//! The sandbox's only way out: model calls, signed here with a key that the agent never holds,
//! downloads from registries, and a forward proxy to the destinations that are listed or approved.

mod client;
mod downloads;
mod entrance;
mod events;
mod forward;
mod host_exec;
mod hosted;
mod hosted_fetch;
mod model;
mod outer;
mod redact;
mod rejection;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderMap};
use hyper::{Method, server::conn::http1, service::service_fn};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioIo, TokioTimer};
use secrecy::SecretString;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tracing::{debug, warn};

pub(crate) use downloads::Downloads;
pub(crate) use entrance::Entrance;
pub(crate) use host_exec::{HostTool, PATH as HOST_TOOL_PATH};

use crate::audit;
use crate::budget::Budget;
use crate::gate::NewDestination;
use crate::keeper::Loopback;
use crate::policy::Network;
use crate::profile::Provider;
use downloads::Origin;
use entrance::Caller;
use forward::{Forwarder, Stream};
use model::Models;
use rejection::{Rejection, Reporter};

/// A tunnel takes two descriptors, and a process often has only 1,024.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD: usize = 64 << 10;
/// How long the agent may take to send a request's head, and then a model call's body.
const READ_LIMIT: Duration = Duration::from_secs(120);
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

type Error = Box<dyn std::error::Error + Send + Sync>;
type Request = hyper::Request<Incoming>;
type Response = hyper::Response<UnsyncBoxBody<Bytes, Error>>;
/// One of [`MAX_CONNECTIONS`]. A tunnel keeps the slot of the connection that asked for it.
type Slot = Arc<OwnedSemaphorePermit>;

/// `http://GATEWAY/<provider name>` stands for `base`, and `stand_in` for `key`.
pub(crate) struct Route {
    pub(crate) provider: Provider,
    pub(crate) base: reqwest::Url,
    pub(crate) key: SecretString,
    pub(crate) stand_in: String,
}

/// What one sandbox may reach.
pub(crate) struct Gateway {
    pub(crate) routes: Vec<Route>,
    pub(crate) network: Network,
    pub(crate) downloads: Option<Downloads>,
    pub(crate) events: mpsc::Sender<audit::Kind>,
    pub(crate) host_tool: Option<HostTool>,
    /// Where to ask about a destination that is not listed. With none, it is refused.
    pub(crate) new_destinations: Option<mpsc::Sender<NewDestination>>,
    /// The way to the sandbox's own loopback, if it has one.
    pub(crate) loopback: Option<Loopback>,
    /// Only a guest has a budget.
    pub(crate) budget: Option<Arc<Budget>>,
}

impl Gateway {
    /// Serves for as long as the sandbox can call.
    pub(crate) async fn serve(self, mut entrance: Entrance) {
        let Self {
            routes,
            network,
            downloads,
            events,
            host_tool,
            new_destinations,
            loopback,
            budget,
        } = self;
        let (own, outer) = (entrance.address, Matcher::from_env());
        let names = routes.iter().filter_map(|route| route.base.domain());
        let own_names = names.map(Into::into).collect();
        let server = Arc::new(Server {
            models: Models::new(routes, matches!(network, Network::WordsOnly), budget),
            forwarder: Forwarder { network, own, own_names, new_destinations, loopback, outer },
            reporter: Reporter::new(events),
            host_tool,
            downloads,
        });
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Some(caller) = entrance.accept().await {
            match (caller, slots.clone().try_acquire_owned()) {
                (Ok(stream), Ok(slot)) => {
                    server.clone().converse(stream, Arc::new(slot), None);
                }
                (Ok(stream), Err(_)) => server.turn_away(stream),
                (Err(error), _) => {
                    warn!(%error, "the gateway cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

struct Server {
    models: Models,
    forwarder: Forwarder,
    reporter: Reporter,
    host_tool: Option<HostTool>,
    downloads: Option<Downloads>,
}

impl Server {
    /// Answers each request on a connection, which may be a tunnel to a `registry`.
    fn converse(self: Arc<Self>, stream: impl Stream, slot: Slot, registry: Option<Origin>) {
        let service =
            service_fn(move |request| self.clone().answer(request, slot.clone(), registry.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(READ_LIMIT)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service);
        let note = |error: &hyper::Error| debug!(%error, "a connection to the gateway broke");
        tokio::spawn(connection.with_upgrades().inspect_err(note));
    }

    async fn answer(
        self: Arc<Self>,
        request: Request,
        slot: Slot,
        registry: Option<Origin>,
    ) -> Result<Response, Infallible> {
        let is_new_tunnel = registry.is_none() && request.method() == Method::CONNECT;
        let registry = match (registry, &self.downloads) {
            (None, Some(downloads)) => {
                downloads.origin(request.uri(), is_new_tunnel, &self.forwarder).await
            }
            (registry, _) => registry,
        };
        // The target leaves out the query and any user name, which can hold secrets.
        let (target, outcome) =
            match (registry.zip(self.downloads.as_ref()), forward::target(request.uri())) {
                (Some((origin, _)), _) if is_new_tunnel => {
                    tokio::spawn(self.open_registry(request, slot, origin));
                    return Ok(Response::default());
                }
                (Some((origin, downloads)), _) => {
                    (origin.to_string(), downloads.answer(&origin, request).await)
                }
                (None, Some(target)) => (target, self.forwarder.forward(request, slot).await),
                (None, None)
                    if let Some(tool) = &self.host_tool
                        && request.uri().path().starts_with(HOST_TOOL_PATH) =>
                {
                    (HOST_TOOL_PATH.into(), tool.answer(request).await)
                }
                (None, None) => (request.uri().path().to_owned(), self.models.call(request).await),
            };
        Ok(outcome.unwrap_or_else(|rejection| {
            self.reporter.report(&target, &rejection);
            rejection.into_response()
        }))
    }

    /// Takes the registry's place at the end of a tunnel, so that the agent's address for it stays
    /// the one that a lock file must have.
    async fn open_registry(
        self: Arc<Self>,
        request: Request,
        slot: Slot,
        origin: Origin,
    ) -> Option<()> {
        let tunnel = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        match origin.secure_host() {
            None => self.converse(tunnel, slot, Some(origin)),
            Some(host) => {
                let acceptor = self.downloads.as_ref()?.authority.acceptor(host).ok()?;
                let stream = timeout(READ_LIMIT, acceptor.accept(tunnel)).await.ok()?.ok()?;
                self.converse(stream, slot, Some(origin));
            }
        }
        Some(())
    }

    fn turn_away(&self, stream: Caller) {
        let reason = format!("{MAX_CONNECTIONS} connections are open already; close some");
        self.reporter.report("*", &Rejection::forbidden(&reason));
        let reply = format!("HTTP/1.1 503 Busy\r\nconnection: close\r\n\r\nRingClaw: {reason}\n");
        entrance::dismiss(stream, reply.as_bytes());
    }
}

/// Removes the headers that are about one connection (RFC 9110, section 7.6.1).
fn strip_hop_headers(headers: &mut HeaderMap) {
    const ALWAYS: &str = "connection,keep-alive,proxy-authenticate,proxy-authorization,\
        proxy-connection,te,trailer,transfer-encoding,upgrade";
    let named: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    let lists = named.iter().filter_map(|list| list.to_str().ok()).chain([ALWAYS]);
    for name in lists.flat_map(|list| list.split(',')) {
        headers.remove(name.trim());
    }
}
