//! Where the warden connects a socket that is aimed at a service.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use crate::services::{Services, carry, dns};

pub(super) struct Detours(BTreeMap<SocketAddr, SocketAddr>);

impl Detours {
    /// Starts to serve them, on ports of the host's loopback.
    pub(super) fn open(services: Services, gateway_port: u16) -> io::Result<Self> {
        let Services { targets, names } = services;
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (mut detours, mut listeners) = (BTreeMap::new(), Vec::new());
        for (address, target) in targets {
            // The host's loopback is ours, and answers at once. Any other would keep the supervisor waiting.
            if address.ip().is_loopback() && !names.values().any(|it| address.ip() == *it) {
                detours.insert(address, address);
            } else {
                let listener = listen()?;
                detours.insert(address, listener.local_addr()?);
                listeners.push((listener, target));
            }
        }
        carry(listeners, gateway_port)?;
        if !names.is_empty() {
            let listener = listen()?;
            listener.set_nonblocking(true)?;
            // With no `resolv.conf` to read, the C library asks here.
            let usual = (Ipv4Addr::LOCALHOST, dns::PORT).into();
            detours.entry(usual).or_insert(listener.local_addr()?);
            tokio::spawn(dns::serve(tokio::net::TcpListener::from_std(listener)?, names));
        }
        Ok(Self(detours))
    }

    /// Gives the address to connect to, in the family of `to`, if `to` is a service.
    pub(super) fn find(&self, to: SocketAddr) -> Option<SocketAddr> {
        let found = *self.0.get(&plain(to))?;
        Some(match found.ip() {
            IpAddr::V4(address) if to.is_ipv6() => (address.to_ipv6_mapped(), found.port()).into(),
            _ => found,
        })
    }
}

/// Java writes every IPv4 address as an IPv6 one.
pub(super) fn plain(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}
