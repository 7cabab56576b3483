//! Something that stands in the way, and what to do about it.

/// The log, an error, explain and doctor all print this one value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}: {fix}")]
pub(crate) struct Fault {
    pub(crate) cause: String,
    pub(crate) fix: String,
}

impl Fault {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}
