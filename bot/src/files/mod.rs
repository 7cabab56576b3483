//! Files between a chat and an agent.
//!
//! The `intake` fetches what came with a message, and keeps an owner's files on a `shelf` that
//! their agent can read. The `sending` side uploads files, to the sender's own chat and no other.

mod code;
mod intake;
mod sending;
mod shelf;

pub(crate) use self::intake::Intake;
pub(crate) use self::sending::{Dispatch, Unsent, Wanted};
pub(crate) use self::shelf::Shelf;

/// The largest file, in or out. It is RingCentral's limit on an upload.
pub(crate) const MAX_FILE: usize = 30_000_000;
/// The longest file name. It leaves room for the path in front of it, within a file system's 255
/// bytes.
const MAX_NAME: usize = 120;

/// Makes a file name free of markup, mentions and paths. A long name keeps its end, for the
/// extension.
fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '-' };
    let name: String = name.trim().chars().map(plain).collect();
    name.split_at(name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))).1.into()
}
