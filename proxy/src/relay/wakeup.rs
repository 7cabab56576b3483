//! Lets a thread that waits in `poll` hear tokio's channels too.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use rustix::event::PollFlags;
use rustix::io::ioctl_fionbio;
use tokio::sync::mpsc;

use super::streams::Interest;

/// Becomes readable once a channel that was found empty may have a message.
pub(super) struct Wakeup {
    heard: PipeReader,
    waker: Waker,
}

struct PipeWaker(PipeWriter);

impl Wake for PipeWaker {
    fn wake(self: Arc<Self>) {
        // If the pipe is full, a wakeup is pending already.
        _ = (&self.0).write(&[0]);
    }
}

impl Wakeup {
    /// It starts out readable, since a channel can wake it only after being polled once.
    pub(super) fn new() -> io::Result<Self> {
        let (heard, writer) = io::pipe()?;
        [heard.as_fd(), writer.as_fd()].into_iter().try_for_each(|end| ioctl_fionbio(end, true))?;
        let waker = Waker::from(Arc::new(PipeWaker(writer)));
        waker.wake_by_ref();
        Ok(Self { heard, waker })
    }

    pub(super) fn woken(&self) -> Interest<'_> {
        Some((self.heard.as_fd(), PollFlags::IN))
    }

    /// Clears the wakeup. The caller must then read every channel until it is empty.
    pub(super) fn silence(&self) {
        _ = (&self.heard).read(&mut [0; 64]);
    }

    /// A channel's next message, if it is open and has one.
    pub(super) fn take<T>(&self, channel: Option<&mut mpsc::Receiver<T>>) -> Option<T> {
        match channel?.poll_recv(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(message) => message,
            Poll::Pending => None,
        }
    }
}
