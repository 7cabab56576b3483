//! Every file that RingClaw keeps: where it is, and how it is written and read.
//!
//! A file is replaced whole or not at all. One that cannot be read is set aside and never deleted,
//! and one from a newer release is left alone.

mod atomic;
mod folders;
mod lock;
mod paths;
mod stored;
#[cfg(test)]
mod tests;
mod versioned;

pub use self::atomic::{Draft, replace};
pub use self::folders::{create_private, remove_tree};
pub(crate) use self::folders::{open_up_tree, temporary_folder};
pub use self::lock::lock_within;
pub use self::stored::Stored;
pub use self::versioned::{Unreadable, Versioned, encode, read, read_bytes, set_aside, write};
