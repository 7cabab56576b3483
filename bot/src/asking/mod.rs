//! Puts an agent's requests to the sender of its turn, as far as `ask` says.
//!
//! An answer gives no more than the bot gives by itself under `never`, so this is no challenge.

mod board;
mod inquiries;
mod turn;
mod words;

pub(crate) use self::inquiries::{Answer, Inquiries};
pub(crate) use self::turn::Asker;
