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

/// The keys of further model providers, each with the domains of its API.
const OTHER_KEYS: [(&str, &str); 32] = [
    ("AI_GATEWAY_API_KEY", "vercel.sh"),
    ("ANTHROPIC_ADMIN_KEY", "anthropic.com"),
    ("ANTHROPIC_FOUNDRY_API_KEY", "azure.com"),
    ("AWS_BEARER_TOKEN_BEDROCK", "amazonaws.com"),
    ("AZURE_API_KEY", "azure.com"),
    ("AZURE_OPENAI_API_KEY", "azure.com"),
    ("CEREBRAS_API_KEY", "cerebras.ai"),
    ("COHERE_API_KEY", "cohere.com"),
    ("COPILOT_GITHUB_TOKEN", "githubcopilot.com"),
    ("CURSOR_API_KEY", "cursor.sh"),
    ("DASHSCOPE_API_KEY", "aliyuncs.com"),
    ("DEEPINFRA_API_KEY", "deepinfra.com"),
    ("DEEPSEEK_API_KEY", "deepseek.com"),
    ("FACTORY_API_KEY", "factory.ai"),
    ("FIREWORKS_API_KEY", "fireworks.ai"),
    ("GROQ_API_KEY", "groq.com"),
    ("HF_TOKEN", "huggingface.co"),
    ("KIMI_API_KEY", "kimi.com moonshot.ai moonshot.cn"),
    ("MINIMAX_API_KEY", "minimax.io minimaxi.com"),
    ("MISTRAL_API_KEY", "mistral.ai"),
    ("MOONSHOT_API_KEY", "moonshot.ai moonshot.cn"),
    ("NEBIUS_API_KEY", "nebius.com nebius.ai"),
    ("NVIDIA_API_KEY", "nvidia.com"),
    ("OPENAI_ADMIN_KEY", "openai.com"),
    ("OPENROUTER_API_KEY", Provider::OPENROUTER_HOST),
    ("PERPLEXITY_API_KEY", "perplexity.ai"),
    ("REPLICATE_API_TOKEN", "replicate.com"),
    ("SAMBANOVA_API_KEY", "sambanova.ai"),
    ("TOGETHER_API_KEY", "together.xyz together.ai"),
    ("XAI_API_KEY", "x.ai"),
    ("ZAI_API_KEY", "z.ai"),
    ("ZHIPU_API_KEY", "bigmodel.cn z.ai"),
];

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

    /// If a variable holds a model provider's key, gives the domains at which an agent could use
    /// it by itself. A common provider has none, since the gateway makes its calls.
    pub(crate) fn domains_for(variable: &str) -> Option<&'static str> {
        let is_common = Self::COMMON.iter().any(|it| it.key_variables().contains(&variable));
        let other = OTHER_KEYS.iter().find(|(name, _)| *name == variable);
        is_common.then_some("").or(other.map(|(_, domains)| *domains))
    }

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

    /// Whether `base` is on the server of its default base URL.
    pub(crate) fn is_usual_base(self, base: &str) -> bool {
        let origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
        let region = base.split('.').nth(1);
        origin(base).is_some_and(|it| Some(it) == origin(&self.default_base(region)))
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
                // AWS's own SDK escapes each colon too.
                let model = model.replace("%3A", ":");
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
