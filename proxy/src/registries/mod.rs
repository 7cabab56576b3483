//! Package registries: which the user has, how to sign in to them, and which of their paths only
//! download. The gateway serves them to a sandbox.

mod authority;
mod go_modules;
mod learning;
mod logins;
mod maven;
mod paths;
mod recorder;
mod user_settings;

pub(crate) use self::authority::{Authority, system_roots};
pub(crate) use self::go_modules::GoModules;
pub use self::learning::Learned;
pub(crate) use self::learning::learn;
pub(crate) use self::logins::Logins;
pub(crate) use self::maven::repository_settings as maven_settings;
pub(crate) use self::paths::{Verdict, judge};
pub(crate) use self::user_settings::{UserSettings, without_logins};

/// Asks each package manager on our `PATH` for its registries.
pub async fn of_this_user() -> Learned {
    learn(&UserSettings::new(&Default::default())).await
}
