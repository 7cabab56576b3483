//! The name of a socket that we listen on.

use std::path::PathBuf;

/// A socket's path, which is removed when this is dropped.
pub(super) struct Bound(pub(super) PathBuf);

impl Drop for Bound {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}
