//! Findings in aligned rows, in colour on a terminal.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use ringclaw::program::printable;
use ringclaw_bot::host::doctor::{Finding, Verdict};

/// Labels are padded to this width at least, so that sections line up with each other.
const LABEL_WIDTH: usize = 14;

pub(super) fn section(title: &str, findings: &[Finding]) -> io::Result<()> {
    let mut out = io::stdout();
    let coloured = out.is_terminal() && env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let paint = |style: Style, text: &str| {
        let style = if coloured { style } else { Style::new() };
        format!("{style}{}{style:#}", printable(&text.replace(['\n', '\t'], " ")))
    };
    let widths = findings.iter().map(|finding| finding.label.chars().count());
    let width = widths.fold(LABEL_WIDTH, usize::max);
    writeln!(out, "{}", paint(Style::new().bold(), title))?;
    for Finding { verdict, label, text, fix } in findings {
        let mark = match verdict {
            Verdict::Note => "    ".into(),
            Verdict::Good => paint(AnsiColor::Green.on_default(), "ok  "),
            Verdict::Warning => paint(AnsiColor::Yellow.on_default(), "warn"),
            Verdict::Problem => paint(AnsiColor::Red.on_default().bold(), "FAIL"),
        };
        writeln!(out, "  {mark}  {}", paint(Style::new(), &format!("{label:width$}  {text}")))?;
        if let Some(fix) = fix {
            let fix = paint(AnsiColor::Cyan.on_default(), &format!("fix: {fix}"));
            writeln!(out, "        {:width$}  {fix}", "")?;
        }
    }
    writeln!(out)
}
