//! `ringclaw logs`: the audit log, for reading.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use ringclaw::program::Outcome;
use ringclaw_proxy::Home;
use serde_json::{Map, Value};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Show only the events that hold all of these, in any letter case
    words: Vec<String>,
    /// How many of the last events to show
    #[arg(short = 'n', long, default_value_t = 50, value_name = "N")]
    limit: usize,
    /// Go on showing events as they happen
    #[arg(short, long)]
    follow: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments) -> Outcome<()> {
    let (path, older) = ringclaw_bot::audit_files(&Home::locate()?);
    if !arguments.follow && !path.exists() && older.is_empty() {
        return Err(format!(
            "there is no {} yet: the bot writes it, and so does a proxy",
            path.display()
        )
        .into());
    }
    match arguments.show(&path, &older).await {
        // The reader has closed the pipe, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        shown => shown.map_err(|error| format!("cannot show {}: {error}", path.display()).into()),
    }
}

impl Arguments {
    async fn show(&self, path: &Path, older: &[impl AsRef<Path>]) -> io::Result<()> {
        let mut last = VecDeque::new();
        let mut keep = |line: String| {
            last.extend(self.wants(&line).then_some(line));
            last.drain(..last.len().saturating_sub(self.limit));
            Ok(())
        };
        for file in older {
            Tail::default().read(file.as_ref(), &mut keep)?;
        }
        let mut tail = Tail::default();
        tail.read(path, &mut keep)?;
        last.iter().try_for_each(|line| self.print(line))?;
        if !self.follow {
            return Ok(());
        }
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            tail.read(path, |line| if self.wants(&line) { self.print(&line) } else { Ok(()) })?;
        }
    }

    fn wants(&self, line: &str) -> bool {
        let line = [line, &labelled(line)].concat().to_lowercase();
        self.words.iter().all(|word| line.contains(&word.trim().to_lowercase()))
    }

    fn print(&self, line: &str) -> io::Result<()> {
        match serde_json::from_str(&labelled(line)) {
            Ok(event) if !self.json => super::print(describe(event)),
            Ok(_) => writeln!(io::stdout(), "{line}"),
            Err(_) => writeln!(io::stderr(), "ringclaw: skipped a damaged line"),
        }
    }
}

/// Gives denials of tool policy the name that they have in the ordinary log.
fn labelled(line: &str) -> String {
    line.replace(r#""event":"tool_policy""#, r#""event":"agents/tool-policy""#)
}

/// Any value that is not one plain word is quoted, so none can pass for another field or line.
fn describe(mut event: Map<String, Value>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:*+".contains(c);
    let word = |value: Value| match value {
        Value::String(text) if !text.is_empty() && text.chars().all(is_plain) => text,
        value => value.to_string(),
    };
    event.remove("version");
    let [time, name] = ["time", "event"].map(|key| word(event.remove(key).unwrap_or_default()));
    let time = time.split_once('.').map_or(time.clone(), |(seconds, _)| format!("{seconds}Z"));
    let fields = event.into_iter().filter(|(_, value)| !value.is_null());
    let fields = fields.map(|(key, value)| format!(" {}={}", word(key.into()), word(value)));
    format!("{time}  {name:24}{}", fields.collect::<String>()).trim_end().into()
}

/// Reads the whole lines that a file has gained, also across its rotation.
#[derive(Default)]
struct Tail {
    file: Option<BufReader<File>>,
    line: Vec<u8>,
}

impl Tail {
    fn read(
        &mut self,
        path: &Path,
        mut each: impl FnMut(String) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            // Check for rotation before reading, so that the old file's last lines are not missed.
            let named = match fs::metadata(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                found => Some(found?.ino()),
            };
            let mut open = None;
            if let Some(file) = &mut self.file {
                open = Some(file.get_ref().metadata()?.ino());
                while file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
                    each(String::from_utf8_lossy(&self.line).trim_end().into())?;
                    self.line.clear();
                }
            }
            if named.is_none() || named == open {
                return Ok(());
            }
            *self = Self { file: Some(BufReader::new(File::open(path)?)), line: Vec::new() };
        }
    }
}
