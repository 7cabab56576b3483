//! Runs one conversation's turns, one at a time and in order.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::agent::{Failure, Identity, Launcher, Monitor, Session};
use crate::channel::{Post, Voice};

pub(super) struct Job {
    pub(super) text: String,
    pub(super) stop: Arc<CancellationToken>,
    pub(super) voice: Arc<Voice>,
}

pub(super) struct Worker {
    launcher: Arc<Launcher>,
    identity: Identity,
    session: Option<Session>,
    monitor: watch::Sender<Option<Monitor>>,
}

impl Worker {
    pub(super) fn new(
        launcher: Arc<Launcher>,
        identity: Identity,
    ) -> (Self, watch::Receiver<Option<Monitor>>) {
        let (monitor, watcher) = watch::channel(None);
        (Self { launcher, identity, session: None, monitor }, watcher)
    }

    pub(super) async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        while let Some(job) = jobs.recv().await {
            let post = self.turn(&job).await;
            job.voice.say(post).await;
        }
    }

    async fn turn(&mut self, job: &Job) -> Post {
        let session = match job.stop.run_until_cancelled(self.take_session()).await {
            Some(Ok(session)) => session,
            Some(Err(failure)) => return Post::failure(self.explain(&failure)),
            None => return Post::failure("Stopped before it reached the agent."),
        };
        let (reply, end) = session.prompt(&job.text, &job.stop).await;
        // After an error that the agent itself gave, the session and its history are still good.
        if matches!(end, Ok(_) | Err(Failure::Refused { .. })) {
            self.session = Some(session);
        }
        let shortfall = match end {
            Ok(end) => match end.get("stopReason").and_then(|reason| reason.as_str()) {
                Some("cancelled") => "Stopped.".into(),
                Some("end_turn") | None if reply.is_empty() => {
                    return Post::plain("The agent finished without a reply.");
                }
                Some("end_turn") | None => return Post::plain(reply),
                Some(reason) => format!("The agent stopped early: {reason:?}."),
            },
            Err(failure) => self.explain(&failure),
        };
        Post::failure(format!("{reply}\n\n{shortfall}").trim_start())
    }

    /// The last turn's session, unless it has died or been dropped since; else a fresh one.
    async fn take_session(&mut self) -> Result<Session, Failure> {
        if let Some(monitor) = self.session.as_ref().map(Session::monitor) {
            let alive = monitor.status().await.is_some();
            if let Some(session) = self.session.take().filter(|_| alive) {
                return Ok(session);
            }
        }
        let session = Session::open(&self.launcher, &self.identity).await?;
        self.monitor.send_replace(Some(session.monitor()));
        Ok(session)
    }

    fn explain(&self, failure: &Failure) -> String {
        let error = self.launcher.secrets.remove(&failure.to_string());
        tracing::warn!(conversation = self.identity.key, error, "turn failed");
        failure.explain(self.identity.role)
    }
}
