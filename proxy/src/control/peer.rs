//! Who is at the other end of a Unix socket.

use std::io;

use nix::unistd::Uid;
use tokio::net::UnixStream;

#[cfg(target_os = "linux")]
pub(super) fn user(stream: &UnixStream) -> io::Result<Uid> {
    Ok(stream.peer_cred()?.uid().into())
}

/// Returns the peer's user. Tokio would also ask for its process, which macOS no longer tells once the
/// peer has hung up.
#[cfg(target_os = "macos")]
pub(super) fn user(stream: &UnixStream) -> io::Result<Uid> {
    Ok(nix::unistd::getpeereid(stream)?.0)
}
