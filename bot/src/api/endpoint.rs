//! The files through which the host finds the running bot.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ringclaw_proxy::Home;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const VERSION: u32 = 1;

pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) token: String,
}

#[derive(Serialize, Deserialize)]
struct Written {
    version: u32,
    address: SocketAddr,
}

/// The folder for what lasts no longer than the bot.
pub(crate) fn run_folder(home: &Home) -> PathBuf {
    home.path().join("run")
}

fn address_file(home: &Home) -> PathBuf {
    run_folder(home).join("api.json")
}

pub(super) fn token_file(home: &Home) -> PathBuf {
    home.path().join("api_token")
}

impl Endpoint {
    /// The endpoint can be found for as long as the returned file is open.
    pub(crate) fn publish(&self, home: &Home) -> io::Result<File> {
        replace(home, &token_file(home), self.token.as_bytes())?;
        let written = serde_json::to_vec(&Written { version: VERSION, address: self.address })?;
        replace(home, &address_file(home), &written)
    }

    /// `None` unless a bot runs, so the token never goes to whatever has taken a dead bot's port.
    /// It does not read the config: a revoke must work while that is broken.
    pub(super) fn find(home: &Home) -> io::Result<Option<Self>> {
        let file = match File::open(address_file(home)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let Written { version, address } = serde_json::from_reader(file)?;
        if version != VERSION || !address.ip().is_loopback() {
            return Err(io::Error::other("run/api.json is not from this version"));
        }
        let token = fs::read_to_string(token_file(home))
            .map_err(|error| io::Error::other(format!("api_token: {error}")))?;
        Ok(Some(Self { address, token: token.trim().into() }))
    }
}

/// Puts a file in place whole, locked and with mode 0600.
fn replace(home: &Home, path: &Path, content: &[u8]) -> io::Result<File> {
    let mut file = NamedTempFile::new_in(run_folder(home))?;
    file.write_all(content)?;
    file.as_file().lock()?;
    Ok(file.persist(path)?)
}
