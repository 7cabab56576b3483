//! A GitHub or a GitLab on loopback, with the one repository `alice/shop`.
//!
//! It shares no type with the client, and it uses nothing of the crate that includes it.
#![cfg(test)]
// Each crate that includes it uses a part.
#![allow(dead_code)]

mod git;
mod github;
mod gitlab;
mod server;
mod world;

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::runtime::Builder;
use tokio::sync::oneshot;

pub(crate) use self::server::{Answer, Exchange};
pub(crate) use self::world::*;

#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        ringclaw_proxy::lock(&self.0)
    }
}

pub(crate) struct StandIn {
    /// It has no slash at its end.
    pub(crate) url: String,
    world: Shared,
    /// Dropping it stops the server.
    _running: oneshot::Sender<()>,
}

impl StandIn {
    pub(crate) fn github() -> Self {
        Self::start(Brand::GitHub)
    }

    pub(crate) fn gitlab() -> Self {
        Self::start(Brand::GitLab)
    }

    fn start(brand: Brand) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let world = Shared(Arc::new(Mutex::new(World::new(brand, &url))));
        let routes = axum::Router::new().fallback(server::serve).with_state(world.clone());
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::spawn(axum::serve(listener, routes).into_future());
                _ = stopped.await;
            });
        });
        Self { url, world, _running: running }
    }

    /// The repository's address. Git can use it once the world has a `repository`.
    pub(crate) fn remote(&self) -> String {
        format!("{}/alice/shop.git", self.url)
    }

    /// The server stands still while this is held.
    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }
}
