//! A stand-in for RingCentral, on real HTTP and WebSocket.
//!
//! It follows RingCentral's published API and shares no type with the client. Where the API is
//! silent it guesses, and the comment there says so. Its rate window is a second, not a minute.
#![cfg(test)]

mod auth;
mod files;
mod items;
mod limits;
mod markup;
mod messaging;
mod rest;
mod socket;
mod world;

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::oneshot;

pub(crate) use self::auth::{APP_ID, APP_SECRET, BOT_TOKEN, JWT, SECRET_MARK};
pub(crate) use self::files::Served;
pub(crate) use self::limits::Fault;
pub(crate) use self::markup::{rendered, unrendered};
pub(crate) use self::world::*;

#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        ringclaw_proxy::lock(&self.0)
    }
}

pub(crate) struct StandIn {
    pub(crate) url: String,
    world: Shared,
    /// Dropping it stops the server.
    _running: oneshot::Sender<()>,
}

impl StandIn {
    pub(crate) fn start() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let listen = || runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        // Apart, as the real ones are, so that a client has to take the address it is given.
        let (http, sockets) = (listen(), listen());
        let url = format!("http://{}", http.local_addr().unwrap());
        let socket_uri = format!("ws://{}/ws", sockets.local_addr().unwrap());
        let world = Shared(Arc::new(Mutex::new(World::new(socket_uri))));
        let routes = axum::Router::new().fallback(rest::serve).with_state(world.clone());
        runtime.spawn(axum::serve(http, routes).into_future());
        runtime.spawn(socket::serve(sockets, world.clone()));
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Self { url, world, _running: running }
    }

    /// The server stands still while this is held.
    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }
}
