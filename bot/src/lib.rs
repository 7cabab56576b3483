//! Decides who may ask a coding agent from chat.

pub mod config;
mod discovery;

pub use config::Config;
