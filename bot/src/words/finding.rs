//! One line of a check's report, as doctor and the channels give it.

use std::fmt::Display;

use serde::Serialize;

use crate::words::Fault;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Note,
    Good,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub label: String,
    pub text: String,
    /// Every warning and problem has a fix.
    pub fix: Option<String>,
}

impl Finding {
    pub fn note(label: &str, text: impl Display) -> Self {
        Self { verdict: Verdict::Note, label: label.into(), text: text.to_string(), fix: None }
    }

    pub fn good(label: &str, text: impl Display) -> Self {
        Self { verdict: Verdict::Good, ..Self::note(label, text) }
    }

    pub fn warning(label: &str, text: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Warning, fix: Some(fix.to_string()), ..Self::note(label, text) }
    }

    pub fn problem(label: &str, text: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Problem, ..Self::warning(label, text, fix) }
    }

    /// Turns a warning into a note, which keeps its fix.
    pub(crate) fn noted(self) -> Self {
        Self { verdict: Verdict::Note, ..self }
    }

    pub(crate) fn fault(label: &str, fault: Fault) -> Self {
        Self::problem(label, fault.cause, fault.fix)
    }
}
