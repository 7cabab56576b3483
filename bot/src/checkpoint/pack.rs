//! The bytes of every version of a session's files, in one file that only grows.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

const CHUNK: u64 = 256 << 10;

pub(super) struct Pack {
    file: File,
    end: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Blob {
    start: u64,
    pub(super) size: u64,
}

struct Reader<'a>(&'a File, u64);

impl Pack {
    /// What lies past `end` was written by a checkpoint that did not finish.
    pub(super) fn open(path: &Path, end: u64) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
        if file.metadata()?.len() < end {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.set_len(end)?;
        Ok(Self { file, end: end.into() })
    }

    pub(super) fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    /// Adds up to `size` bytes. Several threads may do so at once.
    pub(super) fn add(&self, source: impl Read, size: u64) -> io::Result<Blob> {
        let mut blob = Blob { start: self.end.fetch_add(size, Relaxed), size: 0 };
        let mut source = source.take(size);
        while blob.size < size {
            let bytes = chunk(&mut source, size)?;
            if bytes.is_empty() {
                break;
            }
            self.file.write_all_at(&bytes, blob.start + blob.size)?;
            blob.size += bytes.len() as u64;
        }
        Ok(blob)
    }

    pub(super) fn read(&self, blob: Blob) -> impl Read {
        Reader(&self.file, blob.start).take(blob.size)
    }

    /// Whether `other` gives just the bytes of `blob`.
    pub(super) fn holds(&self, blob: Blob, mut other: impl Read) -> io::Result<bool> {
        let mut own = self.read(blob);
        loop {
            let bytes = chunk(&mut own, blob.size)?;
            if bytes != chunk(&mut other, blob.size)? {
                return Ok(false);
            } else if bytes.is_empty() {
                return Ok(true);
            }
        }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        // A file that shrank while it was read has left a gap.
        self.file.set_len(self.end())?;
        self.file.sync_data()
    }

    pub(super) fn cut(&self, end: u64) -> io::Result<()> {
        self.file.set_len(end)
    }
}

fn chunk(source: &mut impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected.min(CHUNK) as usize);
    source.take(CHUNK).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}
