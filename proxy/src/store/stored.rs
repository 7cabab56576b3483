//! A file whose content one program holds in memory, and saves without waiting for the disk.

use std::io;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::versioned::{Versioned, encode, read};

pub struct Stored<T> {
    file: Arc<Shared>,
    /// Set if the file must be left alone.
    obstacle: Option<String>,
    saves: AtomicU64,
    content: PhantomData<fn(T)>,
}

struct Shared {
    path: PathBuf,
    /// The number of the save that the disk holds.
    written: Mutex<u64>,
}

impl<T: Versioned> Stored<T> {
    /// Opens the file, and also returns its content, if there is any that this release can read.
    pub fn open(path: PathBuf) -> (Self, Option<T>) {
        let found = read(&path).inspect_err(|why| tracing::warn!("{why}"));
        let obstacle = found.as_ref().err().map(ToString::to_string);
        let file = Arc::new(Shared { path, written: Mutex::new(0) });
        (Self { file, obstacle, saves: 0.into(), content: PhantomData }, found.ok().flatten())
    }

    /// Why the file was not read, and is never written.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    /// Starts the write on one of tokio's blocking threads, and logs a failure. The latest call
    /// wins. The future only waits for the outcome, and may be dropped.
    pub fn save(&self, content: &T) -> impl Future<Output = io::Result<()>> + Send + use<T> {
        let bytes = self.obstacle().map_or_else(|| encode(content), |it| Err(io::Error::other(it)));
        let (file, number) =
            (Arc::clone(&self.file), self.saves.fetch_add(1, Ordering::Relaxed) + 1);
        let write = tokio::task::spawn_blocking(move || {
            bytes.and_then(|bytes| file.write(number, &bytes)).inspect_err(|error| {
                let name = file.path.file_name().unwrap_or_default().display();
                tracing::warn!(%error, "cannot write {name}; a restart will miss this change");
            })
        });
        async { write.await? }
    }
}

impl Shared {
    fn write(&self, number: u64, bytes: &[u8]) -> io::Result<()> {
        let mut written = crate::lock(&self.written);
        if number > *written {
            super::replace(&self.path, bytes)?;
            *written = number;
        }
        Ok(())
    }
}
