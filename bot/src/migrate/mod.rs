//! Brings what an earlier release stored into today's form.
//!
//! Each step sees whether it is done already, so a crash in the middle loses nothing.

mod branches;
mod homes;
mod sessions;
mod shared_homes;

use std::io;

use ringclaw_proxy::Home;

pub use self::branches::branches;
use crate::Config;

/// The bot calls this at its start, once no other bot can run in the home.
pub(crate) fn run(home: &Home, config: &Config) -> io::Result<()> {
    // With the folder, a new home is marked as converted before it has any branch.
    _ = ringclaw_proxy::store::create_private(home.branches());
    sessions::number(home).map(|()| without_the_bot(home, config))
}

/// The same for another program, which holds the bot's lock meanwhile.
pub(crate) fn unless_a_bot_runs(home: &Home, config: &Config) -> io::Result<()> {
    if !home.sessions().exists() {
        return Ok(());
    }
    let lock = std::fs::File::create(home.bot_lock())?;
    lock.try_lock().map_or(Ok(()), |()| run(home, config))
}

/// The part that any of our programs may do, before it uses a sandbox's home or a branch.
pub fn without_the_bot(home: &Home, config: &Config) {
    homes::link_heir(home, config);
    shared_homes::divide(home, config);
    branches(home);
}
