//! How an agent logs in by itself, with a code and no browser of its own.

pub(crate) struct Login {
    /// What follows the agent's program, in the place of its usual arguments.
    pub(crate) args: &'static [&'static str],
    /// Where it keeps the login, within its home.
    pub(crate) file: &'static str,
    /// The destinations that it then needs, for the model and to renew the login.
    pub(crate) destinations: &'static [&'static str],
}

/// How any agent's arguments end when they ask for a login.
pub(super) const USUAL: &[&[&str]] = &[&["login"], &["--login"]];
