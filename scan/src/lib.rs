//! The first pass over a frame, which checks every byte of it.
//!
//! It is a crate of its own so that it alone is optimised for speed. To do that for all of the
//! proxy would add a minute of CPU time to an install.

mod members;
mod scanner;
mod spelling;

pub use members::Members;
pub use scanner::Flaw;
pub use spelling::{Respelt, reads_as, respelt};
