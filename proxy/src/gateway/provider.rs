//! The model APIs, and which of their paths are worth a key.

use hyper::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    Google,
}

impl Provider {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Google => "google",
        }
    }

    pub(crate) fn default_base(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Google => "https://generativelanguage.googleapis.com",
        }
    }

    /// Whether `path`, below the base, is inference or the list of models. It is matched as it was
    /// sent, so no dot segment or escape can pass.
    pub(super) fn signs(self, method: &Method, path: &[&str]) -> bool {
        match (self, method.as_str(), path) {
            (Self::Anthropic, "POST", ["v1", "messages"] | ["v1", "messages", "count_tokens"])
            | (Self::Anthropic, "GET", ["v1", "models"])
            | (Self::OpenAi, "POST", ["responses"] | ["responses", "compact"])
            | (Self::OpenAi, "POST", ["chat", "completions"])
            | (Self::OpenAi, "GET", ["models"])
            | (Self::Google, "GET", ["v1" | "v1beta" | "v1alpha", "models"]) => true,
            (Self::Google, "POST", ["v1" | "v1beta" | "v1alpha", "models", call]) => {
                let (model, verb) = call.split_once(':').unwrap_or_default();
                model.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && model.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                    && matches!(verb, "generateContent" | "streamGenerateContent" | "countTokens")
            }
            _ => false,
        }
    }
}
