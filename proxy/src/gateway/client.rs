//! The clients with which the gateway itself calls a provider or a registry.

use reqwest::Client;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use url::{Host, Url};

use super::{CONNECT_LIMIT, Error};

/// Each is built at its first call, and on another thread, since that may read the system's roots.
#[derive(Default)]
pub(super) struct Clients {
    secure: Pair,
    plain: Pair,
}

#[derive(Default)]
struct Pair {
    local: OnceCell<Client>,
    remote: OnceCell<Client>,
}

impl Clients {
    pub(super) async fn for_url(&self, url: &Url) -> Result<&Client, Error> {
        let is_plain = url.scheme() == "http";
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let build = || async {
            let mut builder = crate::http_client().connect_timeout(CONNECT_LIMIT);
            if is_plain {
                builder = builder.tls_certs_only([]);
            }
            // An outer proxy would send the key to its own loopback, not to ours.
            if is_local {
                builder = builder.no_proxy();
            }
            Ok(spawn_blocking(|| builder.build()).await??)
        };
        let Pair { local, remote } = if is_plain { &self.plain } else { &self.secure };
        if is_local { local } else { remote }.get_or_try_init(build).await
    }
}
