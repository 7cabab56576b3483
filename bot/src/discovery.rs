//! The agents that work with no entry in the config.

/// Name, program and arguments, in order of preference.
const KNOWN: &[(&str, &str, &[&str])] = &[
    ("claude", "claude-agent-acp", &[]),
    ("codex", "codex-acp", &[]),
    ("gemini", "gemini", &["--acp"]),
    ("qwen", "qwen", &["--acp"]),
    ("opencode", "opencode", &["acp"]),
    ("cursor", "cursor-agent", &["acp"]),
    ("droid", "droid", &["exec", "--output-format", "acp"]),
];

pub(crate) fn knows(name: &str) -> bool {
    KNOWN.iter().any(|(known, ..)| known.eq_ignore_ascii_case(name))
}
