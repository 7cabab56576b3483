//! The real binaries, end to end.

mod bot;
