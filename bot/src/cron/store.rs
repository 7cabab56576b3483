//! `schedules.json` in the home.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Job;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<Jobs> {
    version: u32,
    jobs: Jobs,
}

pub(super) fn read(path: &Path) -> io::Result<Vec<Job>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        text => text?,
    };
    match serde_json::from_str(text.trim_start_matches('\u{feff}'))? {
        File { version: VERSION, jobs } => Ok(jobs),
        File { version, .. } => Err(io::Error::other(format!("unknown version {version}"))),
    }
}

pub(super) fn write(path: &Path, jobs: &[Job]) -> io::Result<()> {
    let mut new = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new.write_all(&serde_json::to_vec_pretty(&File { version: VERSION, jobs })?)?;
    new.as_file().sync_data()?;
    Ok(new.persist(path).map(drop)?)
}
