//! RingCentral Team Messaging: its REST API, its WebSocket, and the channel made of the two.

mod chats;
mod error;
mod people;
mod rate;
mod rest;
mod text;

pub use self::chats::ChatInfo;
pub use self::error::Error;
pub use self::people::Extension;
pub use self::rest::Rest;
