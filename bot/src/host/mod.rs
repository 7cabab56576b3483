//! The commands that are typed on the host, and need no running bot.

pub mod doctor;
pub mod image;
pub mod sessions;
pub mod setup;
pub mod visit;
