//! Holds every frame that RingClaw wrote on a folder of tapes to ACP's v1 schema.

mod schema;
mod tape;

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::process::ExitCode;

fn main() -> io::Result<ExitCode> {
    let folder = std::env::args_os().nth(1).ok_or(io::Error::other("name a folder of tapes"))?;
    let (schema, mut findings) = (schema::Schema::v1(), tape::Findings::default());
    for entry in fs::read_dir(folder)? {
        tape::judge(BufReader::new(File::open(entry?.path())?), &schema, &mut findings)?;
    }
    for (flaws, frame) in &findings.invalid {
        println!("INVALID  {frame}");
        flaws.iter().for_each(|flaw| println!("         {flaw}"));
    }
    let (frames, methods) = (findings.checked.values().sum::<usize>(), findings.checked.len());
    let kinds = findings.invalid.len();
    println!("ACP's schema: {frames} frames of {methods} methods, {kinds} kinds of invalid frame");
    // With no frame at all, it is the recording that is broken.
    Ok(if kinds == 0 && frames > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
