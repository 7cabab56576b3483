//! The model APIs: how agents are told of each, and which of its paths are worth a key.

use hyper::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    Google,
}

impl Provider {
    pub(crate) const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Google];
    /// The one variable that holds a subscription's token, and no API key.
    pub(crate) const SUBSCRIPTION_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
    /// How the names begin of the headers that agents and their libraries add to a call.
    pub(crate) const HEADER_FAMILIES: &str =
        "anthropic- openai- x-claude-code- x-codex- x-openai- x-stainless-";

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

    /// The variables that can hold its key.
    pub(crate) fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => {
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", Self::SUBSCRIPTION_TOKEN]
            }
            Self::OpenAi => &["OPENAI_API_KEY", "CODEX_API_KEY"],
            Self::Google => &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        }
    }

    /// The variable that holds the stand-in for a key that came from `source`.
    pub(crate) fn stand_in_variable(self, source: &'static str) -> &'static str {
        match (self, self.key_variables()) {
            // Each of Anthropic's is sent in its own way. The others are one key by several names.
            (Self::OpenAi | Self::Google, [usual, ..]) => usual,
            _ => source,
        }
    }

    pub(crate) fn base_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Google => "GOOGLE_GEMINI_BASE_URL",
        }
    }

    /// Whether `path`, below the base, is inference or the list of models. It is matched as it was
    /// sent, so no dot segment or escape can pass.
    pub(crate) fn signs(self, method: &Method, path: &[&str]) -> bool {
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
