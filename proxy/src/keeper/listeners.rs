//! Opens the services' addresses in a sandbox's own network.
//!
//! The keeper may not take a port below 1024 or add an address, and the agent must never be able to.
//! The proxy may, since it owns the sandbox's namespaces. So the keeper makes each socket, and lends
//! it to the proxy to be bound.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdStream;

use rustix::net::{AddressFamily, SocketType, socket};
use tokio::io::Interest;
use tokio::net::UnixStream;

use super::descriptors::{receive, send};
use crate::services::{self, Services};

const BACKLOG: i32 = 512;

/// The keeper's sockets, each with the destination that it stands for.
pub(super) struct Lent(Vec<(OwnedFd, String)>);

impl Lent {
    pub(super) async fn to(proxy: &UnixStream, services: &Services) -> io::Result<Self> {
        let mut lent = Vec::new();
        for (address, target) in &services.targets {
            let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            // A kernel may have no IPv6.
            let made = socket(family, SocketType::STREAM, None).ok();
            made.iter()
                .try_for_each(|it| rustix::io::fcntl_setfd(it, rustix::io::FdFlags::CLOEXEC))?;
            let lend = || send(proxy.as_fd(), b"\n", made.as_ref().map(AsFd::as_fd));
            proxy.async_io(Interest::WRITABLE, lend).await?;
            lent.extend(made.map(|socket| (socket, target.clone())));
        }
        Ok(Self(lent))
    }

    /// Serves those that the proxy has bound.
    pub(super) fn serve(self, gateway_port: u16) -> io::Result<()> {
        let all = self.0.into_iter().map(|(socket, target)| (TcpListener::from(socket), target));
        let is_bound = |it: &TcpListener| it.local_addr().is_ok_and(|at| at.port() != 0);
        services::carry(all.filter(|(it, _)| is_bound(it)).collect(), gateway_port)
    }
}

/// The proxy's part. A failure costs only that service, which still works through `HTTPS_PROXY`.
pub(super) fn bind(keeper: &StdStream, services: &Services) -> io::Result<()> {
    for (number, (address, target)) in services.targets.iter().enumerate() {
        let Some(socket) = receive(keeper.as_fd(), &mut [0])?.1 else { continue };
        // Where IPv6 is off, `localhost` is still reached by IPv4.
        let is_spare = address.is_ipv6() && target.starts_with("localhost:");
        if let Some(error) = open(&socket, address, number).err().filter(|_| !is_spare) {
            tracing::warn!(
                "only a program that obeys HTTPS_PROXY reaches {target}, since this sandbox cannot have the address {address} ({error})"
            );
        }
    }
    Ok(())
}

fn open(socket: &OwnedFd, address: &SocketAddr, number: usize) -> io::Result<()> {
    if !address.ip().is_loopback() {
        add_address(socket, address.ip(), number)?;
    }
    Ok(rustix::net::bind(socket, address).and_then(|()| rustix::net::listen(socket, BACKLOG))?)
}

/// Adds an address to the loopback device of the network that `socket` is in.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "only an ioctl reaches a network by way of one of its sockets")]
fn add_address(socket: &OwnedFd, address: std::net::IpAddr, number: usize) -> io::Result<()> {
    use std::net::IpAddr;
    use std::os::fd::AsRawFd;

    let ask = |request, mut bytes: Vec<u8>| {
        bytes.resize(size_of::<libc::ifreq>(), 0);
        // SAFETY: these requests use no more than an `ifreq`, and follow no pointer in it.
        match unsafe { libc::ioctl(socket.as_raw_fd(), request, bytes.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    let added = match address {
        IpAddr::V4(address) => {
            // This is an `ifreq`: an alias of the device, and a `sockaddr_in`.
            let name = format!("{:\0<16}", format!("lo:{number}"));
            let family = (libc::AF_INET as u16).to_ne_bytes();
            let with = |it: [u8; 4]| [name.as_bytes(), &family, &[0, 0], &it].concat();
            ask(libc::SIOCSIFADDR as _, with(address.octets()))
                .and_then(|()| ask(libc::SIOCSIFNETMASK as _, with([255; 4])))
        }
        IpAddr::V6(address) => {
            // A new address cannot be bound for a moment, unless the socket says so.
            rustix::net::sockopt::set_ipv6_freebind(socket, true)?;
            // This is an `in6_ifreq`: the address, its prefix's length, and the loopback's index.
            let request = [&address.octets()[..], &128_u32.to_ne_bytes(), &1_u32.to_ne_bytes()];
            ask(libc::SIOCSIFADDR as _, request.concat())
        }
    };
    // Another port may have brought the same address.
    added.or_else(|error| (error.kind() == io::ErrorKind::AlreadyExists).then_some(()).ok_or(error))
}

#[cfg(not(target_os = "linux"))]
fn add_address(_: &OwnedFd, _: std::net::IpAddr, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
