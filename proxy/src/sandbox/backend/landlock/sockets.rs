//! Connects a sandbox's sockets for it, since Landlock tells ports apart and not addresses.
//!
//! Landlock refuses the sandbox every `connect` and `bind`. We make those calls ourselves, with our
//! own copy of the address, so no thread can change it after the check.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::fs::Stat;
use rustix::io::Errno;
use rustix::net::sockopt::socket_acceptconn;

use super::detours::{Detours, plain};

/// The most sockets that wait to be connected. Past that, the oldest never can be.
const MAX_WAITING: usize = 256;

pub(super) struct Sockets {
    gateway: SocketAddr,
    services: Detours,
    /// Where the agent may listen.
    own: Option<SocketAddr>,
    /// We make each socket and keep a copy, since a container's filter forbids `pidfd_getfd`.
    waiting: VecDeque<(Stat, OwnedFd)>,
    /// The agent's server. While we hold it, nothing outside can take its address.
    server: Option<OwnedFd>,
}

impl Sockets {
    pub(super) fn new(gateway_port: u16, own_port: Option<u16>, services: Detours) -> Self {
        let at = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let (gateway, own) = (at(gateway_port), own_port.map(at));
        Self { gateway, services, own, waiting: VecDeque::new(), server: None }
    }

    /// Keeps our copy of a socket that the sandbox has been given.
    pub(super) fn keep(&mut self, socket: OwnedFd) {
        self.waiting.truncate(MAX_WAITING - 1);
        if let Ok(identity) = rustix::fs::fstat(&socket) {
            self.waiting.push_front((identity, socket));
        }
    }

    pub(super) fn connect(&mut self, socket: &Stat, to: SocketAddr) -> Result<(), Errno> {
        let listens = |server| socket_acceptconn(server) == Ok(true);
        if self.is_own(to) && !self.server.as_ref().is_some_and(listens) {
            return Err(Errno::CONNREFUSED);
        }
        let is_open = self.is_own(to) || plain(to) == self.gateway;
        let to = if is_open { to } else { self.services.find(to).ok_or(Errno::ACCESS)? };
        // Some programs connect a second time, to learn whether the first call has succeeded.
        rustix::net::connect(self.take(socket).ok_or(Errno::ISCONN)?, &to)
    }

    pub(super) fn bind(&mut self, socket: &Stat, to: SocketAddr) -> Result<(), Errno> {
        self.is_own(to).then_some(()).ok_or(Errno::ACCESS)?;
        let socket = self.take(socket).ok_or(Errno::INVAL)?;
        // Our copy of a server that the agent has closed would stand in the way of its next one.
        self.server = None;
        rustix::net::bind(&socket, &to).map(|()| self.server = Some(socket))
    }

    /// A socket with no address would listen on all of the host's.
    pub(super) fn listen(&self, socket: &Stat, backlog: i32) -> Result<(), Errno> {
        let is_it = |it: &&OwnedFd| rustix::fs::fstat(it).is_ok_and(|it| is_same(&it, socket));
        rustix::net::listen(self.server.as_ref().filter(is_it).ok_or(Errno::PERM)?, backlog)
    }

    fn is_own(&self, address: SocketAddr) -> bool {
        Some(plain(address)) == self.own
    }

    /// Gives up our copy, so that the connection ends when the sandbox closes it.
    fn take(&mut self, socket: &Stat) -> Option<OwnedFd> {
        let place = self.waiting.iter().position(|(it, _)| is_same(it, socket))?;
        self.waiting.remove(place).map(|(_, socket)| socket)
    }
}

fn is_same(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
pub(super) fn address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let port = u16::from_be_bytes(*port);
    match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Some((Ipv4Addr::from(*rest.first_chunk::<4>()?), port).into()),
        libc::AF_INET6 => Some((Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?), port).into()),
        _ => None,
    }
}
