//! Stand-ins for GitHub and GitLab. The client's own tests against them are in `bot/src/forges`.
#![cfg(test)]

mod glab;
pub(crate) mod stand_in;
