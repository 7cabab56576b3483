//! A message with files, as `ringclaw chat --attach` sends it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::channels::{Attachment, File};
use crate::files::MAX_FILE;

/// The body of `POST /api/chat/files`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WithFiles {
    pub(crate) text: String,
    files: Vec<Encoded>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Encoded {
    name: String,
    /// The file's content in base64.
    data: String,
}

impl WithFiles {
    /// The largest body in bytes, with room for base64 and the text.
    pub(crate) const MAX_BODY: usize = MAX_FILE * 3 / 2;

    pub(super) fn read(text: String, paths: &[PathBuf]) -> Result<Self, String> {
        let mut room = MAX_FILE;
        let mut read = |path: &Path| {
            let mut bytes = Vec::new();
            std::fs::File::open(path)?.take(room as u64 + 1).read_to_end(&mut bytes)?;
            let full =
                || io::Error::other(format!("the files are over {} MB", MAX_FILE / 1_000_000));
            room = room.checked_sub(bytes.len()).ok_or_else(full)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            io::Result::Ok(Encoded { name, data: BASE64_STANDARD.encode(bytes) })
        };
        let files = paths.iter().map(|path| {
            read(path).map_err(|error| format!("cannot attach {}: {error}", path.display()))
        });
        Ok(Self { text, files: files.collect::<Result<_, _>>()? })
    }

    pub(crate) fn decode(&self) -> Result<Vec<Box<dyn Attachment>>, base64::DecodeError> {
        let decode = |Encoded { name, data }: &Encoded| {
            Ok(Box::new(File { name: name.clone(), bytes: BASE64_STANDARD.decode(data)? }) as _)
        };
        self.files.iter().map(decode).collect()
    }
}
