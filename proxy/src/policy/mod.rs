//! What the config says of an agent ([`AgentPolicy`]), who calls it ([`SessionContext`]), and what
//! follows from the two ([`Permits`]).
//!
//! It imports no other module. Only `Permits::attachments` and `sensitive` look at the disk.

mod agent;
mod ask;
mod container;
mod context;
mod destinations;
mod elevation;
mod file;
mod guest_limits;
mod in_projects;
mod paths;
mod permits;
mod project;
mod project_settings;
mod registries;
pub(crate) mod sandbox;
pub mod sensitive;
mod session;
mod start_point;
pub mod tools;

pub use self::agent::{AgentPolicy, EntryPlace};
pub use self::ask::Ask;
pub(crate) use self::container::{Container, Name as ImageName};
pub use self::context::{Caller, FolderKind, Launcher, Person, Purpose, Role, SessionContext};
pub(crate) use self::destinations::{DestinationRule, host_of, is_public, parse_host};
pub use self::elevation::{ClosedGate, Elevation};
pub use self::file::PolicyFile;
pub(crate) use self::guest_limits::GuestLimits;
pub use self::paths::expand_tilde;
pub(crate) use self::paths::fold;
pub(crate) use self::permits::{
    BranchRules, CarryEntry, CarryRules, Ceiling, ClientTrust, EDITS, HomeName, Network,
    SetupRules, Workspace,
};
pub use self::permits::{Denial, NoElevation, NoPush, Permits, Pushing};
pub use self::project::Project;
pub(crate) use self::project_settings::ProjectSettings;
pub use self::registries::Registry;
pub(crate) use self::registries::{Protocol, Registries};
pub use self::session::{ChatKind, ChatPlace, Place, SessionId, SessionKey};
pub use self::start_point::StartPoint;
