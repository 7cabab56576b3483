//! The clients with which the gateway itself calls a provider or a registry.

use reqwest::Client;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use url::{Host, Url};

use super::{CONNECT_LIMIT, Error};
use crate::registries::UserSettings;

/// Each is built at its first call, and on another thread, since that may read the system's roots.
#[derive(Default)]
pub(super) struct Clients {
    /// Whose package managers' roots are trusted beside the system's.
    user: Option<UserSettings>,
    secure: Pair,
    plain: Pair,
}

#[derive(Default)]
struct Pair {
    local: OnceCell<Client>,
    remote: OnceCell<Client>,
}

impl Clients {
    pub(super) fn trusting(user: UserSettings) -> Self {
        Self { user: Some(user), ..Self::default() }
    }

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
            let user = self.user.clone().filter(|_| !is_plain);
            let roots = move || user.iter().flat_map(UserSettings::roots).collect::<Vec<_>>();
            Ok(spawn_blocking(move || builder.tls_certs_merge(roots()).build()).await??)
        };
        let Pair { local, remote } = if is_plain { &self.plain } else { &self.secure };
        if is_local { local } else { remote }.get_or_try_init(build).await
    }
}
