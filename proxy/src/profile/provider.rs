//! The model APIs: how an agent is pointed at each, and to which paths the gateway adds the key.

use hyper::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    Google,
    Bedrock,
    OpenRouter,
}

impl Provider {
    /// The providers whose variables mean the same to every agent. Their keys enter no sandbox.
    pub(crate) const COMMON: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Google];
    pub(crate) const OPENROUTER_HOST: &str = "openrouter.ai";
    /// The variables that name Bedrock's region, the stronger first.
    pub(crate) const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
    /// The one variable that holds a subscription's token, and no API key.
    pub(crate) const SUBSCRIPTION_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
    /// Agents and their libraries add headers with these prefixes to a call.
    pub(crate) const HEADER_FAMILIES: &str =
        "anthropic- openai- x-amzn-bedrock- x-claude-code- x-codex- x-openai- x-stainless-";
    /// DashScope caches a prompt by these headers, and it and OpenRouter identify the agent by them.
    pub(crate) const OWN_HEADERS: &str = "http-referer x-dashscope-authtype \
        x-dashscope-cachecontrol x-dashscope-useragent x-openrouter-title x-title";

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Google => "google",
            Self::Bedrock => "bedrock",
            Self::OpenRouter => "openrouter",
        }
    }

    pub(crate) fn default_base(self, region: Option<&str>) -> String {
        match self {
            Self::Anthropic => "https://api.anthropic.com".into(),
            Self::OpenAi => "https://api.openai.com/v1".into(),
            Self::Google => "https://generativelanguage.googleapis.com".into(),
            Self::Bedrock => {
                format!("https://bedrock-runtime.{}.amazonaws.com", region.unwrap_or("us-east-1"))
            }
            Self::OpenRouter => format!("https://{}/api/v1", Self::OPENROUTER_HOST),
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
            Self::Bedrock => &["AWS_BEARER_TOKEN_BEDROCK"],
            Self::OpenRouter => &["OPENROUTER_API_KEY"],
        }
    }

    /// The variable that holds the stand-in for a key that came from `source`.
    pub(crate) fn stand_in_variable(self, source: &'static str) -> &'static str {
        match (self, self.key_variables()) {
            // Each of Anthropic's variables is sent in its own way. The other providers have one key
            // under several names.
            (Self::OpenAi | Self::Google, [usual, ..]) => usual,
            (Self::Anthropic, own) if !own.contains(&source) => "ANTHROPIC_AUTH_TOKEN",
            _ => source,
        }
    }

    pub(crate) fn base_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Google => "GOOGLE_GEMINI_BASE_URL",
            Self::Bedrock => "ANTHROPIC_BEDROCK_BASE_URL",
            Self::OpenRouter => "OPENROUTER_BASE_URL",
        }
    }

    /// Whether `path`, below the base, is inference or the list of models. It is matched as it was
    /// sent, so no dot segment or escape can pass.
    pub(crate) fn signs(self, method: &Method, path: &[&str]) -> bool {
        match (self, method.as_str(), path) {
            (Self::Anthropic, "POST", ["v1", "messages"] | ["v1", "messages", "count_tokens"])
            | (Self::Anthropic, "GET", ["v1", "models"])
            | (Self::OpenAi, "POST", ["responses"] | ["responses", "compact"])
            | (Self::OpenAi | Self::OpenRouter, "POST", ["chat", "completions"])
            | (Self::OpenAi | Self::OpenRouter, "GET", ["models"])
            | (Self::Google, "GET", ["v1" | "v1beta" | "v1alpha", "models"]) => true,
            (Self::Google, "POST", ["v1" | "v1beta" | "v1alpha", "models", call]) => {
                let (model, verb) = call.split_once(':').unwrap_or_default();
                model.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && model.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                    && matches!(verb, "generateContent" | "streamGenerateContent" | "countTokens")
            }
            (Self::Bedrock, "POST", ["model", model, verb]) => {
                // The ARN of an inference profile has one slash, which is escaped.
                let model = model.replacen("inference-profile%2F", "inference-profile-", 1);
                model.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && model.chars().all(|c| c.is_ascii_alphanumeric() || "-.:_".contains(c))
                    && matches!(*verb, "invoke" | "invoke-with-response-stream" | "count-tokens")
            }
            _ => false,
        }
    }
}

/// A cloud's service that an agent calls in its provider's place, once a variable says so.
pub(crate) struct Cloud {
    pub(crate) switch: &'static str,
    /// What the gateway calls, if there is an API key for it.
    pub(crate) provider: Option<Provider>,
    /// The service, with the kind of login that the gateway cannot add.
    pub(crate) unsigned: &'static str,
}

impl Cloud {
    pub(crate) fn is_on(value: &str) -> bool {
        ["1", "true", "yes", "on"].iter().any(|on| value.trim().eq_ignore_ascii_case(on))
    }
}
