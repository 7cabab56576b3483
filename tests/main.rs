//! The real binaries, end to end.

mod bot;
mod install;
mod manual;
mod proxy;
mod ringcentral;
mod support;
