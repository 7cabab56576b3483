//! The real binaries, end to end.

mod bot;
mod proxy;
mod ringcentral;
mod support;
