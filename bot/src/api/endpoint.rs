//! The files through which the host finds the running bot.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;

use ringclaw_proxy::Home;
use ringclaw_proxy::store::{self, Draft, Versioned};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) token: String,
}

#[derive(Serialize, Deserialize)]
struct Written {
    address: SocketAddr,
}

impl Versioned for Written {
    const VERSION: u32 = 1;
}

impl Endpoint {
    /// Writes the endpoint's files. They count only while the returned file stays open.
    pub(crate) async fn publish(&self, home: &Home) -> io::Result<File> {
        let (Self { address, token }, home) = (self.clone(), home.clone());
        let write = move || {
            store::replace(&home.api_token(), token.as_bytes())?;
            let draft = Draft::of(&home.api_address())?;
            draft.file().write_all(&store::encode(&Written { address })?)?;
            draft.file().lock()?;
            draft.commit()
        };
        tokio::task::spawn_blocking(write).await?
    }

    /// Returns `None` unless a bot runs, so the token never goes to whatever has taken a dead bot's
    /// port. It does not read the config: a revoke must work while that is broken.
    pub(super) fn find(home: &Home) -> io::Result<Option<Self>> {
        let file = match File::open(home.api_address()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let address = store::read(&home.api_address())?.map(|Written { address }| address);
        let address = address.filter(|address| address.ip().is_loopback());
        let address =
            address.ok_or(io::Error::other("run/api.json is damaged; restart the bot"))?;
        let token = fs::read_to_string(home.api_token())
            .map_err(|error| io::Error::other(format!("api_token: {error}")))?;
        Ok(Some(Self { address, token: token.trim().into() }))
    }
}
