//! `fs/read_text_file` and `fs/write_text_file`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::Refusal;

/// The most text in one answer. Escaped for JSON at its worst, it still fits in a frame.
const MAX_READ: u64 = 10 << 20;
/// How far into a file a read may start.
const MAX_SKIP: u64 = 1 << 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Request {
    path: PathBuf,
    /// The first is 1.
    line: Option<u64>,
    limit: Option<u64>,
    content: Option<String>,
}

pub(super) fn read(request: Request) -> Result<Value, Refusal> {
    let read = || {
        let mut file =
            BufReader::new(open(&request.path, File::options().read(true))?).take(MAX_SKIP);
        for _ in 1..request.line.unwrap_or(1) {
            if file.skip_until(b'\n')? == 0 {
                break;
            }
        }
        let (mut text, mut left) = (String::new(), request.limit.unwrap_or(u64::MAX));
        file.set_limit(file.limit().min(MAX_READ + 1));
        while left > 0 && file.read_line(&mut text)? > 0 {
            left -= 1;
        }
        if file.limit() == 0 {
            let limit =
                format!("at most {} MiB are read at once: pass `line` and `limit`", MAX_READ >> 20);
            return Err(io::Error::other(limit));
        }
        Ok(json!({"content": text}))
    };
    read().map_err(|error| refusal(&request.path, &error))
}

pub(super) fn write(Request { path, content, .. }: Request) -> Result<Value, Refusal> {
    let content = content.ok_or_else(|| Refusal::params("`content` is missing"))?;
    replace(&path, content.as_bytes()).map(|()| json!({})).map_err(|error| refusal(&path, &error))
}

/// Writes in place, so that links and the owner stay. The file grows first: on a full disk that fails
/// while the old text is still whole.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = open(path, File::options().write(true).create(true).truncate(false))?;
    let old = file.metadata()?.len();
    let (over, beyond) = bytes.split_at(bytes.len().min(old.try_into().unwrap_or(usize::MAX)));
    file.write_all_at(beyond, old).inspect_err(|_| _ = file.set_len(old))?;
    file.write_all_at(over, 0)?;
    file.set_len(bytes.len() as u64)
}

/// Another session may be starting in the same home, so the link is never missing meanwhile.
pub(super) fn link(path: &Path, target: &Path) -> io::Result<()> {
    // A folder there is the sandbox's own download.
    if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let new =
        tempfile::Builder::new().make_in(folder, |new| std::os::unix::fs::symlink(target, new))?;
    Ok(new.persist(path)?)
}

/// The first bytes of a file, up to `most`.
pub(super) fn bytes(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path, File::options().read(true))?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a regular file. A pipe or a device could keep us waiting for ever.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits()).open(path)?;
    file.metadata()?.is_file().then_some(file).ok_or_else(|| io::Error::other("not a regular file"))
}

fn refusal(path: &Path, error: &io::Error) -> Refusal {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Refusal::not_found(format!("Resource not found: {}", path.display()))
        }
        _ => Refusal::failed(format!("{}: {error}", path.display())),
    }
}
