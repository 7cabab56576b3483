//! What RingClaw's three programs share.

pub mod arguments;
pub mod logging;
pub mod probe;
pub mod program;
mod stderr;
