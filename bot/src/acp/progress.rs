//! How far a turn has come, and which of its work goes on in the background.

use std::collections::VecDeque;
use std::time::Duration;

use ringclaw_proxy::Role;
use tokio::time::Instant;

use super::frame::PlanEntry;
use super::turn::{CallState, Event, ToolNews};
use crate::words::code;

/// The most open calls that are tracked. Past that, the oldest is forgotten.
const MAX_FOLLOWED: usize = 64;
/// How many of a plan's entries, and of the finished calls, are shown.
const MAX_LISTED: usize = 10;
/// How many bytes of a title are shown.
const MAX_SHOWN: usize = 200;

#[derive(Default)]
pub(crate) struct Progress {
    open: VecDeque<ToolNews>,
    /// The calls that ended most recently.
    ended: VecDeque<ToolNews>,
    ended_count: usize,
    plan: Vec<PlanEntry>,
    /// Calls that said they go on in the background, and have had no report since.
    detached: usize,
    began: Option<Instant>,
}

impl Progress {
    /// Forgets the last turn, but not that its work may still run.
    pub(crate) fn begin_turn(&mut self) {
        *self = Self { detached: self.detached, began: Some(Instant::now()), ..Self::default() };
    }

    /// Closes the open calls of a turn that was cut short, since the agent reports no end for them.
    pub(crate) fn abandon_calls(&mut self) {
        self.open.clear();
    }

    pub(crate) fn note(&mut self, event: &Event) {
        match event {
            Event::Plan(entries) => self.plan.clone_from(entries),
            Event::Tool(news) => self.follow(news.clone()),
            _ => {}
        }
    }

    /// Counts background work as ended when the agent reports, since ACP has no event for its end.
    pub(crate) fn note_report(&mut self) {
        if self.open.is_empty() {
            self.detached = self.detached.saturating_sub(1);
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.map(|began| began.elapsed()).unwrap_or_default()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.detached > 0 || !self.open.is_empty()
    }

    /// The current step and the plan. A guest gets none of the agent's words, which hold paths.
    pub(crate) fn lines(&self, reader: Role) -> Vec<String> {
        let step = self.open.back().map(|call| ("Now", call));
        let step = step.or_else(|| self.ended.back().map(|call| ("Last", call)));
        let mut lines =
            Vec::from_iter(step.map(|(when, call)| format!("{when}: {}", name(call, reader))));
        if self.ended_count > 0 {
            lines.push(format!("Steps finished: {}", self.ended_count));
        }
        lines.extend(self.plan_lines(reader));
        lines
    }

    /// What a turn that was stopped had done by then.
    pub(crate) fn done(&self, reader: Role) -> Vec<String> {
        let mut lines = Vec::new();
        if self.ended_count > 0 {
            lines.push("Already done:".into());
            let earlier = self.ended_count - self.ended.len();
            lines.extend((earlier > 0).then(|| format!("* {earlier} earlier")));
            lines.extend(self.ended.iter().map(|call| format!("* {}", name(call, reader))));
        }
        lines.extend(self.plan_lines(reader));
        lines
    }

    fn plan_lines(&self, reader: Role) -> Vec<String> {
        let is_done = |entry: &&PlanEntry| entry.status == "completed";
        let (done, all) = (self.plan.iter().filter(is_done).count(), self.plan.len());
        let mut lines = Vec::from_iter((all > 0).then(|| format!("Plan: {done} of {all} done")));
        if reader == Role::Owner {
            // A long plan is cut to the part around its first unfinished entry.
            let past = self.plan.iter().take_while(is_done).count().saturating_sub(2);
            let shown = self.plan.iter().skip(past.min(all.saturating_sub(MAX_LISTED)));
            lines.extend(shown.take(MAX_LISTED).map(|entry| {
                let mark = match entry.status.as_str() {
                    "completed" => '✓',
                    "in_progress" => '▸',
                    _ => '○',
                };
                format!("{mark} {}", inert(entry.content.as_deref().unwrap_or_default()))
            }));
        }
        lines
    }

    /// An update holds only what has changed.
    fn follow(&mut self, mut call: ToolNews) {
        let known = self.open.iter().position(|open| open.id == call.id);
        match known.and_then(|at| self.open.remove(at)) {
            Some(known) => {
                call.title = call.title.or(known.title);
                call.kind = call.kind.or(known.kind);
                call.detaches |= known.detaches;
            }
            None if call.is_new => {}
            None => return,
        }
        let (list, limit) = match call.state {
            CallState::Open => (&mut self.open, MAX_FOLLOWED),
            state => {
                self.ended_count += 1;
                self.detached += usize::from(call.detaches && state == CallState::Completed);
                (&mut self.ended, MAX_LISTED)
            }
        };
        if list.len() == limit {
            list.pop_front();
        }
        list.push_back(call);
    }
}

fn name(call: &ToolNews, reader: Role) -> String {
    let name = match (call.title.as_deref(), call.kind.as_deref()) {
        (Some(title), _) if reader == Role::Owner && !title.trim().is_empty() => &inert(title),
        (_, Some("read")) => "reading a file",
        (_, Some("edit" | "delete" | "move")) => "changing a file",
        (_, Some("search")) => "searching",
        (_, Some("execute")) => "running a command",
        (_, Some("fetch")) => "fetching a page",
        (_, Some("think")) => "thinking",
        _ => "using a tool",
    };
    format!("{name}{}", if call.state == CallState::Failed { " (failed)" } else { "" })
}

/// Formats the text as one line of inline code. It cuts between words, since half a secret would
/// escape redaction.
fn inert(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = String::new();
    for word in words.filter(|word| !word.is_empty()) {
        if line.len() + word.len() > MAX_SHOWN {
            line.push('…');
            break;
        }
        line.extend([word, " "]);
    }
    code::span(line.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_one_line_of_code_and_no_word_of_it_is_cut() {
        assert_eq!(inert("echo `id`\n# \x1b[2Jdone"), "`` echo `id` # [2Jdone ``");
        assert_eq!(inert(&format!("curl {}", "k".repeat(MAX_SHOWN))), "`curl …`");
    }
}
