//! The agent's git: a private clone, a store of all that it makes, and the checked way to the user.
//!
//! A `mirror` holds what the user's refs reach, and each session's `clone` borrows from it. The
//! host's git never runs on a clone that an agent has had. The step `inside` the sandbox packs all
//! that is new, and `saving` takes that in as data. Its `work` is then the one record, from which
//! `landing` moves `ringclaw/ID` after a `review`, and which `diff`, `undo` and `push` read.

mod base;
mod branch;
mod carried_files;
mod carried_folders;
mod carry;
mod carry_list;
mod clearing;
mod clone;
mod diff;
mod export;
mod exposure;
mod frozen;
mod generated;
mod git;
mod host;
mod idle;
mod in_place;
mod incoming;
mod inside;
mod landing;
mod layers;
mod layout;
mod links;
mod listing;
mod local_settings;
mod mirror;
mod objects;
mod outgoing;
mod pipeline;
mod place_record;
mod pruned;
mod push;
mod remote;
mod review;
mod runs;
mod saving;
mod screening;
mod session;
mod slot;
mod snapshot;
mod standing;
mod start;
mod state;
mod tree;
mod undo;
mod work;

pub use self::base::{can_branch, make_mirror};
pub use self::branch::Branch;
pub(crate) use self::carry_list::foresee as foresee_carry;
pub use self::carry_list::freeze_carried;
pub use self::clearing::{Cleared, Clearing};
pub use self::diff::{Comparison, FileDiff, Side, Span};
pub(crate) use self::exposure::{Exposure, Protected};
pub use self::frozen::prune_frozen;
pub use self::generated::generated_files;
pub use self::git::{Git, GitError};
pub(crate) use self::in_place::{PrivateGit, PrivateLayout};
pub use self::inside::step;
pub use self::layers::Located;
pub(crate) use self::layout::Layout;
pub use self::outgoing::Outgoing;
pub use self::push::NotPushed;
pub use self::remote::{NoRemote, Remote};
pub use self::runs::paths_that_run;
pub(crate) use self::session::BranchSession;
pub(crate) use self::slot::Slot;
pub use self::snapshot::{NoSnapshot, Snapshot, SnapshotId};
pub use self::standing::{Standing, standings};
pub use self::start::NoStart;
pub use self::undo::{NotStepped, Stepped};
pub use self::work::{ChangeSize, Way, Work};
pub use crate::policy::StartPoint;

/// A path or a name from an agent, as one short line that cannot pass for ours.
fn quoted(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(bytes).chars().take(200).collect::<String>())
}
