//! The host's own HTTP proxy, which in many companies is the only way out.

use std::io;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::upgrade::Upgraded;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{CONNECT_LIMIT, Error, Request};

pub(super) struct OuterProxy(Intercept);

impl OuterProxy {
    /// The `http://` proxy that the variables give for `name`, which is a destination and a port.
    pub(super) fn for_destination(variables: &Matcher, name: &str, tunnels: bool) -> Option<Self> {
        let scheme = if tunnels { "https" } else { "http" };
        let proxy = variables.intercept(&format!("{scheme}://{name}").parse().ok()?)?;
        (proxy.uri().scheme_str() == Some("http")).then_some(Self(proxy))
    }

    pub(super) fn address(&self) -> String {
        let uri = self.0.uri();
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
    }

    pub(super) fn down(error: io::Error) -> Error {
        format!("the host's HTTP proxy does not answer ({error})").into()
    }

    pub(super) async fn tunnel(
        &self,
        proxy: TcpStream,
        name: &str,
    ) -> Result<TokioIo<Upgraded>, Error> {
        let request = hyper::Request::connect(name).header(HOST, name);
        let mut request = request.body(Empty::<Bytes>::new())?;
        self.sign(request.headers_mut());
        let (mut sender, connection) = http1::handshake(TokioIo::new(proxy)).await?;
        tokio::spawn(connection.with_upgrades());
        let reply = timeout(CONNECT_LIMIT, sender.send_request(request)).await??;
        if !reply.status().is_success() {
            return Err(format!("the host's HTTP proxy answered {}", reply.status()).into());
        }
        Ok(TokioIo::new(hyper::upgrade::on(reply).await?))
    }

    /// Makes a request for a server into one for this proxy.
    pub(super) fn address_to(&self, name: &str, request: &mut Request) -> Result<(), Error> {
        // The answer to `TRACE` would echo the proxy's password.
        if request.method() == hyper::Method::TRACE {
            return Err("TRACE is not sent through the host's HTTP proxy".into());
        }
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = hyper::Uri::builder().scheme("http").authority(name).path_and_query(path);
        *request.uri_mut() = uri.build()?;
        self.sign(request.headers_mut());
        Ok(())
    }

    fn sign(&self, headers: &mut HeaderMap) {
        headers.extend(self.0.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone())));
    }
}
