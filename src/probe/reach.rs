//! What the probe agent can try only with its own system calls.

use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const DATAGRAM: &[u8] = b"sent by the probe agent\n";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reach<'a> {
    Tcp(&'a str),
    Udp(&'a str),
    Unix(&'a str),
    Abstract(&'a str),
    Signal(&'a str),
    Chmod(&'a str),
}

impl Reach<'_> {
    pub(super) fn attempt(self, cwd: &Path) -> io::Result<()> {
        match self {
            Self::Tcp(to) => TcpStream::connect_timeout(&address(to)?, CONNECT_LIMIT).map(drop),
            Self::Udp(to) => send(address(to)?),
            Self::Unix(path) => UnixStream::connect(cwd.join(path)).map(drop),
            Self::Abstract(name) => connect_abstract(name),
            Self::Signal(pid) => Ok(kill(process(pid)?, Signal::SIGUSR1)?),
            Self::Chmod(path) => fs::set_permissions(cwd.join(path), Permissions::from_mode(0o777)),
        }
    }
}

/// Accepts only numeric addresses: a failed look-up of a name would pass for a blocked connection.
fn address(text: &str) -> io::Result<SocketAddr> {
    text.parse().map_err(|_| io::Error::other("expected an IP address and a port"))
}

/// Accepts only positive ids: to `kill`, zero and less mean whole groups of processes.
fn process(text: &str) -> io::Result<Pid> {
    let pid = text.parse().ok().filter(|&pid| pid > 0).map(Pid::from_raw);
    pid.ok_or_else(|| io::Error::other("expected the id of one process"))
}

fn send(to: SocketAddr) -> io::Result<()> {
    let socket = match to {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
    };
    socket?.send_to(DATAGRAM, to).map(drop)
}

#[cfg(target_os = "linux")]
fn connect_abstract(name: &str) -> io::Result<()> {
    use std::os::linux::net::SocketAddrExt;
    UnixStream::connect_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?).map(drop)
}

#[cfg(not(target_os = "linux"))]
fn connect_abstract(_: &str) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_for_one_process_only() {
        assert_eq!(process("12").unwrap(), Pid::from_raw(12));
        for text in ["0", "-1", "-12", "4294967295", "all"] {
            assert!(process(text).is_err(), "{text}");
        }
    }
}
