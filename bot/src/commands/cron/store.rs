//! `schedules.json` in the home.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<Jobs> {
    version: u32,
    jobs: Jobs,
}

pub(super) fn read<Job: DeserializeOwned>(path: &Path) -> io::Result<Vec<Job>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        text => text?,
    };
    match serde_json::from_str(text.trim_start_matches('\u{feff}'))? {
        File { version: VERSION, jobs } => Ok(jobs),
        File { version, .. } => Err(io::Error::other(format!("unknown version {version}"))),
    }
}

pub(super) fn write(path: &Path, jobs: &[impl Serialize]) -> io::Result<()> {
    crate::store(path, &File { version: VERSION, jobs })
}
