//! Wraps an Agent Client Protocol (ACP) agent and enforces policy on it.
//!
//! This library knows nothing of chat. A [`Policy`] comes from the [`config`], the gate applies it
//! to every frame, and a controller steers it over the [`control`] socket.

pub mod audit;
pub mod clock;
pub mod config;
pub mod control;
mod home;
mod policy;

pub use home::{Home, NoHome};
pub use policy::{Policy, Role};

/// The longest ACP frame, in bytes.
pub const MAX_FRAME: usize = 64 << 20;
