//! Many streams within one pair of pipes.

use std::future::poll_fn;
use std::io;
use std::task::{Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, DEFAULT_CREDIT, Mode};

/// This exceeds the gateway's connections and their loopback streams together. One more ends the link.
const MAX_STREAMS: usize = 1024;
/// What all busy streams together may buffer beyond each one's own 256 KiB.
const SHARED_WINDOW: usize = 16 << 20;

pub(crate) type Stream = Compat<yamux::Stream>;

#[derive(Clone)]
pub(super) struct Opener(mpsc::Sender<oneshot::Sender<Stream>>);

impl Opener {
    pub(super) async fn open(&self, first_bytes: &[u8]) -> io::Result<Stream> {
        let (reply, opened) = oneshot::channel();
        _ = self.0.send(reply).await;
        let mut stream = opened.await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        stream.write_all(first_bytes).await.map(|()| stream)
    }
}

/// The future moves all bytes, until the other end hangs up. `arrive` gets the other end's streams.
pub(super) fn start(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    mode: Mode,
    mut arrive: impl FnMut(Stream),
) -> (Opener, impl Future<Output = ()>) {
    let mut config = Config::default();
    config.set_max_num_streams(MAX_STREAMS).set_max_connection_receive_window(Some(
        MAX_STREAMS * DEFAULT_CREDIT as usize + SHARED_WINDOW,
    ));
    let pipes = tokio::io::join(reader, BufWriter::new(writer));
    let mut connection = Connection::new(pipes.compat(), config, mode);
    let (opener, mut wanted) = mpsc::channel::<oneshot::Sender<Stream>>(1);
    let mut waiting = None;
    let traffic = poll_fn(move |context| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(reply) = wanted.poll_recv(context)
            {
                waiting = reply;
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(context)
            {
                let (Some(reply), Ok(stream)) = (waiting.take(), opened) else {
                    return Poll::Ready(());
                };
                _ = reply.send(stream.compat());
                continue;
            }
            match ready!(connection.poll_next_inbound(context)) {
                Some(Ok(stream)) => arrive(stream.compat()),
                _ => return Poll::Ready(()),
            }
        }
    });
    (Opener(opener), traffic)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, duplex, split};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_nobody_reads_holds_up_no_other_and_takes_bounded_memory() {
        let (near, far) = duplex(64 << 10);
        let ((near_in, near_out), (far_in, far_out)) = (split(near), split(far));
        let (arrive, mut arrived) = mpsc::unbounded_channel();
        let (opener, near) = start(near_in, near_out, Mode::Client, drop);
        let (_, far) = start(far_in, far_out, Mode::Server, move |it| _ = arrive.send(it));
        tokio::spawn(futures_util::future::join(near, far));

        let (mut download, mut sent) = (opener.open(b"D").await.unwrap(), 0);
        let _unread = arrived.recv().await.unwrap();
        // With the clock paused, this times out only once nothing can move any more.
        let limit = std::time::Duration::from_secs(1);
        while let Ok(count) = tokio::time::timeout(limit, download.write(&[0; 4096])).await {
            sent += count.unwrap();
        }
        assert!(sent < DEFAULT_CREDIT as usize && download.write(&[0]).now_or_never().is_none());

        let _revoke = opener.open(b"R").await.unwrap();
        assert_eq!(arrived.recv().await.unwrap().read_u8().await.unwrap(), b'R');
    }
}
