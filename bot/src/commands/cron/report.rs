//! The outlet through which a job's run posts to its chat, and leaves its outcome.

use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use ringclaw_proxy::SessionId;

use super::schedule::{Outcome, Schedule, with_schedule};
use crate::channels::{Delivery, Outlet, Post, Step};
use crate::lock;

/// A job's whole reply when it has nothing to report.
const ALL_IS_WELL: &str = "HEARTBEAT_OK";

/// A token that marks the job as running until it is dropped, and the schedule that records the outcome.
type Running = (Arc<()>, Arc<tokio::sync::Mutex<Schedule>>);

/// The run lasts until this is dropped.
pub(super) struct Report {
    name: String,
    chat: Box<dyn Outlet>,
    /// `None` for a run that is skipped.
    running: Option<Running>,
    /// How it stands, and its session. A run that posts nothing has failed.
    result: Mutex<(Outcome, Option<SessionId>)>,
}

impl Report {
    pub(super) fn new(name: String, chat: Box<dyn Outlet>, running: Option<Running>) -> Self {
        Self { name, chat, running, result: Mutex::new((Outcome::Failed, None)) }
    }
}

impl Outlet for Report {
    fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>> {
        lock(&self.result).0 = match delivery {
            Delivery::Interrupted => Outcome::CutShort,
            _ if post.failure => Outcome::Failed,
            _ => Outcome::Done,
        };
        if !post.failure && post.text.trim() == ALL_IS_WELL {
            return Box::pin(async { Ok(()) });
        }
        self.chat
            .post(Post { text: format!("Job {:?}:\n{}", self.name, post.text), ..post }, delivery)
    }

    fn note(&self, step: Step<'_>) {
        if let Step::CausedBy(cause) = step {
            lock(&self.result).1 = cause.and_then(|it| it.session);
        }
        self.chat.note(step);
    }

    fn obstacle(&self) -> Option<String> {
        self.chat.obstacle()
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let Some((running, schedule)) = self.running.take() else { return };
        let (name, (outcome, session)) = (self.name.clone(), *lock(&self.result));
        // If the bot ends first, its next start says that the run was cut short.
        tokio::spawn(async move {
            let report = move |it: &mut Schedule| {
                it.report(&name, outcome, session);
                drop(running);
            };
            with_schedule(&schedule, report).await
        });
    }
}
