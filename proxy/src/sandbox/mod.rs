//! Confinement by the kernel: the sandbox, and the shield.
//!
//! A `plan` says what a sandbox will hold. The `start` sequence prepares it, and a `backend` spawns it.

mod activated;
mod backend;
mod binds;
mod copies;
mod environment;
mod homes;
mod hosts;
mod imported_pages;
mod imported_settings;
mod install;
pub(crate) mod logins;
mod own_provider;
mod plan;
mod preset;
mod proxying;
mod shield;
mod start;
mod view;
mod workspace;

pub(crate) use self::backend::{ALLOW_NESTING, Backend};
pub use self::backend::{Image, NoImage, ward};
pub(crate) use self::environment::{
    Key, find_keys, is_withheld, lent_subscription, unsigned_cloud,
};
pub use self::homes::GuestHome;
pub(crate) use self::imported_settings::ImportedSettings;
pub use self::imported_settings::secrets_of_servers;
pub(crate) use self::plan::{Plan, SandboxRequest};
pub(crate) use self::shield::{on_host, try_nesting, try_shield};
pub(crate) use self::start::{
    Choice, Prepared, Sandbox, Started, Step, choose, start, with_way_out,
};
pub(crate) use self::view::{Access, Mount};
pub(crate) use self::workspace::{Guard, gaps as workspace_gaps};
pub use self::workspace::{is_in_settings, uncommitted_ignore_rules};
