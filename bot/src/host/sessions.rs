//! The list of sessions while no bot runs.

use std::error::Error;

use ringclaw_proxy::{Home, store};

use crate::Config;
use crate::overview::{self, Listed};
use crate::session_list::Records;

pub fn stored(home: &Home) -> Result<Vec<Listed>, Box<dyn Error>> {
    let config = Config::load(home)?;
    crate::migrate::unless_a_bot_runs(home, &config)?;
    let records: Records = store::read(&home.sessions())?.unwrap_or_default();
    Ok(overview::describe(records.of_owners(), home, config.agents.projects(), &Default::default()))
}
