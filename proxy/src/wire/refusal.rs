//! The errors that we answer requests with.

use serde::Serialize;

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) code: i32,
    pub(crate) message: String,
}

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        impl Refusal {$(
            $(#[$doc])*
            pub(crate) fn $name(message: impl ToString) -> Self {
                Self { code: $code, message: message.to_string() }
            }
        )*}
    };
}

codes! {
    /// The session's role forbids the request, or the session has none.
    role = -32001,
    not_found = -32002,
    /// A setting forbids it, which the message names.
    policy = -32003,
    invalid = -32600,
    unknown_method = -32601,
    params = -32602,
    /// Something went wrong, or a limit was reached.
    failed = -32603,
    not_json = -32700,
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::params(format!("ringclaw-proxy cannot read this message in just one way: {error}"))
    }
}
