//! The files in a project from which agents take instructions.

/// Files and folders that people often keep out of git. Each profile has the agent's settings.
pub(crate) const INSTRUCTIONS: &[&str] = &[
    "AGENTS.md",
    "AGENTS.override.md",
    ".agents",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".geminiignore",
    "QWEN.md",
    "QWEN.local.md",
    ".qwenignore",
    ".github/copilot-instructions.md",
    ".github/instructions",
    ".github/agents",
    ".github/skills",
    ".cursorrules",
    ".cursorignore",
    ".goosehints",
    ".gooseignore",
];
