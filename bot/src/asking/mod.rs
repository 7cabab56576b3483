//! Shows an agent's requests to the sender of its turn, as the `ask` level requires.
//!
//! `/yes` allows only what the bot would allow by itself with `ask: never`, so it needs no approval
//! on the host.

mod board;
mod inquiries;
mod tally;
mod turn;
mod words;

pub(crate) use self::inquiries::{Answer, Inquiries};
pub(crate) use self::turn::Asker;
