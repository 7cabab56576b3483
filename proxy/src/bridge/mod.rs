//! The link to a keeper in a container, whose engine may run in a virtual machine.
//!
//! Only the container's standard streams cross. After one line of greeting they carry many streams,
//! each with its own flow control. The `inner` end is the bridge, which is the container's first
//! process. It starts an ordinary keeper, and gives the `outer` end a stream for each descriptor that
//! the keeper would hand over.

mod inner;
mod mux;
mod outer;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

pub use self::inner::bridge;
pub(crate) use self::mux::Stream;
pub(crate) use self::outer::{OTHER_VERSION, connect, greet};

/// The last number rises whenever the two ends change what they say to each other.
const GREETING: &str = concat!("ringclaw-proxy ", env!("CARGO_PKG_VERSION"), " bridge 2\n");

// The first byte of a stream that the outer end opens. The inner end opens only the gateway's.
const KEEPER: u8 = b'K';
const AGENT: u8 = b'A';
const LOOPBACK: u8 = b'L';

/// Copies one direction to its end, and passes the end on.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let copied = tokio::io::copy(&mut from, &mut to).await;
    _ = to.shutdown().await;
    drop(to);
    // A stream cannot tell its writer that nobody reads, so drain it, or the writer would wait for ever.
    if copied.is_err() {
        _ = tokio::io::copy(&mut from, &mut tokio::io::sink()).await;
    }
}
