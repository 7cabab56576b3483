//! The real binaries, end to end.

mod bot;
#[cfg(target_os = "linux")]
mod defaults;
#[cfg(target_os = "linux")]
mod faults;
mod forges;
#[cfg(target_os = "linux")]
mod gitea;
mod install;
mod manual;
#[cfg(target_os = "linux")]
mod outputs;
mod proxy;
mod registry;
mod released;
mod repository;
mod ringcentral;
mod snapshots;
mod support;
