//! ACP frames: JSON-RPC 2.0, one message a line.

mod exact;
mod frame;
mod id;
mod inbox;
mod outbox;
mod refusal;
mod tape;

pub(crate) use exact::Exact;
pub(crate) use frame::{Frame, Unreadable};
pub(crate) use id::Id;
pub(crate) use inbox::Inbox;
pub(crate) use outbox::Outbox;
pub(crate) use refusal::Refusal;
pub use tape::Tape;

/// The most memory that an empty inbox or outbox keeps once it is trimmed.
const SPARE: usize = 1 << 20;
