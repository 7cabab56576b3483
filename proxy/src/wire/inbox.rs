//! Lines as they arrive from one peer.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, read};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::SPARE;
use crate::MAX_FRAME;

/// The least room that a read is given.
const CHUNK: usize = 64 << 10;

pub(crate) struct Inbox<R> {
    source: R,
    bytes: Vec<u8>,
    /// No line ends before this offset.
    scanned: usize,
    pub(crate) open: bool,
    /// The most bytes in a line.
    pub(crate) longest: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("a frame larger than {} MiB, the limit", .0 >> 20)]
pub(crate) struct TooLong(usize);

impl<R> Inbox<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, bytes: Vec::new(), scanned: 0, open: true, longest: MAX_FRAME }
    }

    fn note_read(&mut self, count: usize) {
        if count == 0 {
            self.open = false;
            // The last line needs no line feed.
            self.bytes.push(b'\n');
        }
    }

    /// Lends out each whole line, without its line feed.
    pub(crate) fn lines(&mut self, mut each: impl FnMut(&[u8])) -> Result<(), TooLong> {
        let (mut start, fresh) = (0, self.bytes.get(self.scanned..).unwrap_or_default());
        for end in memchr::memchr_iter(b'\n', fresh).map(|at| self.scanned + at) {
            if end - start > self.longest {
                break;
            }
            each(self.bytes.get(start..end).unwrap_or_default());
            start = end + 1;
        }
        if start == self.bytes.len() {
            self.bytes.clear();
        } else {
            self.bytes.drain(..start);
        }
        self.scanned = self.bytes.len();
        if self.bytes.len() > self.longest {
            (self.bytes, self.scanned, self.open) = (Vec::new(), 0, false);
            return Err(TooLong(self.longest));
        }
        Ok(())
    }

    /// Gives back the memory that large frames took.
    pub(crate) fn trim(&mut self) {
        if self.bytes.capacity() > SPARE && self.bytes.is_empty() {
            self.bytes.shrink_to(SPARE);
        }
    }
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    /// Reads once. Cancel safe.
    pub(crate) async fn fill(&mut self) {
        self.bytes.reserve(CHUNK);
        let read = (&mut self.source).take(4 * CHUNK as u64).read_buf(&mut self.bytes).await;
        self.note_read(read.unwrap_or(0));
    }
}

impl Inbox<OwnedFd> {
    /// Reads what has come, from a source that does not block.
    pub(crate) fn fill_now(&mut self) {
        self.bytes.reserve(CHUNK);
        match self.open.then(|| read(&self.source, spare_capacity(&mut self.bytes))) {
            None | Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            Some(read) => self.note_read(read.unwrap_or(0)),
        }
    }

    pub(crate) fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}
