//! `proxies/` in RingClaw's home, which holds a socket for each proxy that was started by hand.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::{io, process};

use tokio::net::{UnixListener, UnixStream};

use crate::Home;

pub(super) struct Folder {
    /// A path to the folder that is short enough for a socket's address.
    path: PathBuf,
    _open: File,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) pid: u32,
    name: String,
}

impl Folder {
    pub(super) fn create(home: &Home) -> io::Result<Self> {
        crate::store::create_private(home.proxies())?;
        Self::open(home)
    }

    pub(super) fn open(home: &Home) -> io::Result<Self> {
        let open = File::open(home.proxies())?;
        let path = if cfg!(target_os = "linux") {
            format!("/proc/self/fd/{}", open.as_raw_fd()).into()
        } else {
            home.proxies()
        };
        Ok(Self { path, _open: open })
    }

    /// `nonce` tells us from a process with the same id in another container.
    pub(super) fn listen(&self, nonce: u32) -> io::Result<(UnixListener, Entry)> {
        let pid = process::id();
        let entry = Entry { pid, name: format!("{pid}-{nonce:x}") };
        // A socket that does not listen yet looks abandoned, so it gets its real name only once it listens.
        let unnamed = self.path.join(format!(".{}", entry.name));
        let listener = UnixListener::bind(&unnamed)?;
        fs::rename(unnamed, self.path.join(&entry.name))?;
        Ok((listener, entry))
    }

    pub(super) fn entries(&self) -> io::Result<Vec<Entry>> {
        let entry = |name: String| Some(Entry { pid: name.split_once('-')?.0.parse().ok()?, name });
        let names = fs::read_dir(&self.path)?.flatten().flat_map(|it| it.file_name().into_string());
        let mut entries: Vec<_> = names.filter_map(entry).collect();
        entries.sort();
        Ok(entries)
    }

    /// `None` if the proxy has ended. The socket of one that was killed is removed.
    pub(super) async fn connect(&self, entry: &Entry) -> io::Result<Option<UnixStream>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match UnixStream::connect(self.path.join(&entry.name)).await {
            #[cfg(target_os = "macos")]
            Err(error) if self.is_its_makers(entry) => Err(error),
            Err(error) if matches!(error.kind(), ConnectionRefused | NotFound) => {
                self.remove(entry);
                Ok(None)
            }
            connected => connected.map(Some),
        }
    }

    /// Whether the process that made the socket still runs. macOS also refuses a connection when
    /// too many wait, as they do for a proxy that is suspended.
    #[cfg(target_os = "macos")]
    fn is_its_makers(&self, entry: &Entry) -> bool {
        let made = fs::metadata(self.path.join(&entry.name)).and_then(|socket| socket.modified());
        let started = crate::process::started(nix::unistd::Pid::from_raw(entry.pid.cast_signed()));
        started.zip(made.ok()).is_some_and(|(started, made)| started <= made)
    }

    pub(super) fn remove(&self, entry: &Entry) {
        _ = fs::remove_file(self.path.join(&entry.name));
    }
}
