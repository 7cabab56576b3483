//! Brings what an earlier release stored into today's form. Nothing else reads an older format.
//!
//! Each step sees whether it is done already, so a crash in the middle loses nothing.

mod homes;
mod sessions;

use std::io;

use ringclaw_proxy::Home;

pub use self::homes::sandbox_homes;
use crate::Config;

/// The bot calls this at its start, once no other bot can run in the home.
pub(crate) fn run(home: &Home, config: &Config) -> io::Result<()> {
    sandbox_homes(home, config);
    sessions::number(home)
}
