//! Makes secrets, and keeps them out of posts and logs.

use std::io;

pub(crate) use ringclaw_proxy::secrets::Secrets;

/// `N` random bytes, in hexadecimal.
pub(crate) fn random<const N: usize>() -> io::Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(crate::hex(&bytes))
}
