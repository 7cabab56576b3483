//! The commands that are typed on the host, and need no running bot.

pub mod doctor;
pub mod image;
pub mod second_factor;
pub mod sessions;
pub mod setup;
pub mod visit;
