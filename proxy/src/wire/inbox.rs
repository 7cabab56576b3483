//! Lines as they arrive from one peer.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::SPARE;
use crate::MAX_FRAME;

/// The least room that a read is given.
const CHUNK: usize = 64 << 10;

pub(crate) struct Inbox<R> {
    source: R,
    bytes: Vec<u8>,
    /// No line ends before this.
    scanned: usize,
    pub(crate) open: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a frame larger than {} MiB, the limit", MAX_FRAME >> 20)]
pub(crate) struct TooLong;

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, bytes: Vec::new(), scanned: 0, open: true }
    }

    /// Reads once. Cancel safe.
    pub(crate) async fn fill(&mut self) {
        self.bytes.reserve(CHUNK);
        let read: io::Result<usize> =
            (&mut self.source).take(4 * CHUNK as u64).read_buf(&mut self.bytes).await;
        if read.unwrap_or(0) == 0 {
            self.open = false;
            // The last line needs no line feed.
            self.bytes.push(b'\n');
        }
    }

    /// Lends out each whole line, without its line feed.
    pub(crate) fn lines(&mut self, mut each: impl FnMut(&[u8])) -> Result<(), TooLong> {
        let (mut start, fresh) = (0, self.bytes.get(self.scanned..).unwrap_or_default());
        for end in memchr::memchr_iter(b'\n', fresh).map(|at| self.scanned + at) {
            if end - start > MAX_FRAME {
                break;
            }
            each(self.bytes.get(start..end).unwrap_or_default());
            start = end + 1;
        }
        self.bytes.drain(..start);
        self.scanned = self.bytes.len();
        if self.bytes.len() > MAX_FRAME {
            (self.bytes, self.scanned, self.open) = (Vec::new(), 0, false);
            return Err(TooLong);
        }
        Ok(())
    }

    /// Gives back the memory that large frames took.
    pub(crate) fn trim(&mut self) {
        if self.bytes.is_empty() {
            self.bytes.shrink_to(SPARE);
        }
    }
}
