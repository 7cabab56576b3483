//! The agent's private clone, and the checked way by which its commits reach the host.
//!
//! The host's git never runs on a clone that an agent has had. The `inside` step commits and packs
//! within the sandbox. The `import` takes in that pack as data, and `review` judges what it holds.

mod branch;
mod carry;
mod clone;
mod git;
mod host;
mod import;
mod inside;
mod listing;
mod push;
mod review;
mod session;
mod size;
mod snapshot;

pub use self::branch::Branch;
pub(crate) use self::carry::USUAL as USUALLY_CARRIED;
pub use self::git::{Git, GitError};
pub use self::inside::step;
pub use self::push::{NotPushed, Pushed};
pub use self::session::can_branch;
pub(crate) use self::session::{BranchSession, Layout, SandboxPaths};
pub use self::size::ChangeSize;
pub use self::snapshot::{NoSnapshot, Snapshot, SnapshotId};

/// A path or a name from an agent, as one short line that cannot pass for ours.
fn quoted(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(bytes).chars().take(200).collect::<String>())
}
