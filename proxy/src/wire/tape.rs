//! A record of frames, which `tests/schema` holds to ACP's schema. A release build keeps none.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

/// Names the folder for the tapes.
const FOLDER: &str = "RINGCLAW_TEST_TAPES";

/// The frames exchanged with one peer. Each follows a line that holds its direction, the peer and
/// its length.
#[derive(Clone, Default)]
pub struct Tape(Option<(Arc<File>, &'static str)>);

impl Tape {
    /// The tapes of these peers share a file, which keeps their frames in order.
    pub fn start<const N: usize>(peers: [&'static str; N]) -> [Self; N] {
        let folder = cfg!(debug_assertions).then(|| std::env::var_os(FOLDER)).flatten();
        let file = folder.and_then(|folder| tempfile::NamedTempFile::new_in(folder).ok());
        let file = file.and_then(|file| file.keep().ok()).map(|(file, _)| Arc::new(file));
        peers.map(|peer| Self(file.clone().map(|file| (file, peer))))
    }

    pub fn heard(&self, line: &[u8]) {
        self.note("from", line);
    }

    pub fn wrote(&self, line: &[u8]) {
        self.note("to", line);
    }

    #[inline]
    fn note(&self, direction: &str, line: &[u8]) {
        if cfg!(debug_assertions)
            && let Some((file, peer)) = &self.0
        {
            let head = format!("{direction} {peer} {}\n", line.len());
            _ = [head.as_bytes(), line].iter().try_for_each(|part| file.as_ref().write_all(part));
        }
    }
}
