//! Scheduled jobs. Nothing here reads a clock: each call is given the time, in the host's zone.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use ringclaw_proxy::store::{self, Unreadable, Versioned};
use ringclaw_proxy::{Home, SessionId};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tracing::error;

use super::order::Order;
use super::when::{BadWhen, When};
use crate::channels::Chat;
use crate::sessions::MAX_JOBS;

/// The longest name of a job, in characters.
const MAX_NAME: usize = 80;
const MAX_PROMPT: usize = 10_000;
/// A run that is later than this was missed.
const GRACE: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Schedule {
    pub(super) path: PathBuf,
    /// The jobs, or why their file cannot be used. An unusable file is left as it is.
    pub(super) jobs: Result<Vec<Job>, Arc<Unreadable>>,
}

#[derive(Serialize, Deserialize)]
struct File {
    jobs: Vec<Job>,
}

impl Versioned for File {
    const VERSION: u32 = 1;
}

/// Who made a job, and where. It holds no role: that is looked up at each run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) channel: String,
    pub(crate) chat: Chat,
    pub(crate) creator: String,
    /// A job from version 0.1.0 has no folder, and runs in its sender's current one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) prompt: String,
    #[serde(flatten)]
    pub(crate) origin: Origin,
    when: When,
    /// The time of the next run, or `None` while the job is disabled.
    next: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last: Option<LastRun>,
    /// Whether `/cron run` has requested an extra run.
    #[serde(skip)]
    is_called: bool,
    /// Each unfinished run holds a copy.
    #[serde(skip)]
    running: Arc<()>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastRun {
    began: Timestamp,
    outcome: Outcome,
    session: Option<SessionId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Running,
    Done,
    Failed,
    Missed,
    CutShort,
}

pub(crate) enum Due {
    /// The job counts as running until this is dropped.
    Run(Arc<()>),
    Skip(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ScheduleError {
    #[error(transparent)]
    When(#[from] BadWhen),
    #[error("That time has passed, or never comes. Add a job with another one.")]
    Never,
    #[error("A name may have {MAX_NAME} characters and a prompt {MAX_PROMPT}. Shorten it.")]
    Long,
    #[error("There are {MAX_JOBS} jobs already. Delete one first.")]
    Full,
    #[error("A job has that name already. Delete it, or choose another name.")]
    Taken,
    #[error("That job's last run has not finished.")]
    Running,
    #[error("No job has that name. `/cron list` shows them.")]
    Unknown,
    #[error("No job runs: {0}. Then restart the bot.")]
    Unreadable(Arc<Unreadable>),
    #[error("Nothing changed: schedules.json cannot be written ({0}).")]
    Unwritable(#[from] io::Error),
}

impl Schedule {
    pub(crate) fn open(home: &Home) -> Self {
        let path = home.schedules();
        let jobs = store::read(&path).map_err(Arc::new);
        let jobs = jobs.map(|file| file.map_or_else(Vec::new, |File { jobs }| jobs));
        if let Err(error) = &jobs {
            error!(%error, "cannot use schedules.json, so no job runs");
        }
        Self { path, jobs }
    }

    /// Carries out the order, and returns the answer for the chat. A change counts only once it is
    /// on disk.
    pub(crate) fn obey(
        &mut self,
        order: Order,
        origin: Origin,
        now: &ZonedDateTime,
    ) -> Result<String, ScheduleError> {
        let mut jobs = self.jobs.clone().map_err(ScheduleError::Unreadable)?;
        let answer = match order {
            Order::Run(name) => {
                // Drop the copies now, since each copy of a job counts as a run of it.
                drop(jobs);
                return self.call(&name);
            }
            Order::List => return Ok(list(&jobs, &origin, now)),
            Order::Add { name, when, prompt } => {
                if name.chars().count() > MAX_NAME || prompt.chars().count() > MAX_PROMPT {
                    return Err(ScheduleError::Long);
                } else if jobs.len() >= MAX_JOBS {
                    return Err(ScheduleError::Full);
                } else if find(&mut jobs, &name).is_ok() {
                    return Err(ScheduleError::Taken);
                }
                let when = When::read(&when, now)?;
                let job = Job {
                    name,
                    prompt,
                    origin,
                    when,
                    next: None,
                    last: None,
                    is_called: false,
                    running: Arc::default(),
                };
                format!("Added {}.", jobs.push_mut(job).enable(now)?)
            }
            Order::Enable(name) => format!("Enabled {}.", find(&mut jobs, &name)?.enable(now)?),
            Order::Disable(name) => {
                find(&mut jobs, &name)?.next = None;
                format!("Disabled {name:?}.")
            }
            Order::Delete(name) => {
                let name = find(&mut jobs, &name)?.name.clone();
                jobs.retain(|job| job.name != name);
                format!("Deleted {name:?}.")
            }
        };
        let file = File { jobs };
        store::write(&self.path, &file)?;
        self.jobs = Ok(file.jobs);
        Ok(answer)
    }

    fn call(&mut self, name: &str) -> Result<String, ScheduleError> {
        let job = find(self.jobs.as_deref_mut().unwrap_or_default(), name)?;
        if job.is_running() {
            return Err(ScheduleError::Running);
        }
        job.is_called = true;
        Ok(format!("Running {:?}. It answers in the chat in which it was added.", job.name))
    }

    pub(crate) fn deadline(&self, channel: &str) -> Option<Timestamp> {
        let jobs = self.jobs.iter().flatten().filter(|job| job.origin.channel == channel);
        jobs.filter_map(|job| job.next).min()
    }

    /// Moves each due job on to its next run before this one starts, so no crash repeats it.
    pub(crate) fn take_due(&mut self, channel: &str, now: &ZonedDateTime) -> Vec<(Job, Due)> {
        let Ok(jobs) = &mut self.jobs else { return Vec::new() };
        let (mut due, mut has_moved) = (Vec::new(), false);
        for job in jobs.iter_mut().filter(|job| job.origin.channel == channel) {
            let stored = job.next;
            job.next = stored.and_then(|next| job.when.refit(next, now));
            let before = due.len();
            due.extend(job.take_cut_short(now).into_iter().chain(job.advance(now)));
            has_moved |= job.next != stored || due.len() > before;
        }
        if has_moved && let Err(error) = store::write(&self.path, &File { jobs: jobs.clone() }) {
            error!(%error, "cannot write schedules.json; a restart may repeat this run");
        }
        due
    }

    /// Notes how a job's run is going, or how it ended.
    pub(crate) fn report(&mut self, name: &str, outcome: Outcome, session: Option<SessionId>) {
        let Ok(jobs) = &mut self.jobs else { return };
        let Some(last) = find(jobs, name).ok().and_then(|job| job.last.as_mut()) else { return };
        (last.outcome, last.session) = (outcome, session);
        if let Err(error) = store::write(&self.path, &File { jobs: jobs.clone() }) {
            error!(%error, "cannot write schedules.json; a restart will take this run as cut short");
        }
    }
}

/// A change waits for the disk, so it is made off the thread that hears a revoke.
pub(super) async fn with_schedule<T: Send + 'static>(
    schedule: &Arc<Mutex<Schedule>>,
    work: impl FnOnce(&mut Schedule) -> T + Send + 'static,
) -> Result<T, tokio::task::JoinError> {
    let mut schedule = Arc::clone(schedule).lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut schedule)).await
}

impl Job {
    fn enable(&mut self, now: &ZonedDateTime) -> Result<String, ScheduleError> {
        let next = self.next.or_else(|| self.when.next(now.timestamp(), now));
        self.next = Some(next.ok_or(ScheduleError::Never)?);
        Ok(self.describe(now))
    }

    /// Gives a notice if the last run is on record as running, and is not.
    fn take_cut_short(&mut self, now: &ZonedDateTime) -> Option<(Self, Due)> {
        let is_running = self.is_running();
        let last = self.last.as_mut().filter(|it| it.outcome == Outcome::Running && !is_running)?;
        last.outcome = Outcome::CutShort;
        let why = format!(
            "The run of {} was cut short when the bot stopped. /sessions lists what it left.",
            show(last.began, now)
        );
        Some((Self { running: Arc::default(), ..self.clone() }, Due::Skip(why)))
    }

    fn advance(&mut self, now: &ZonedDateTime) -> Option<(Self, Due)> {
        let scheduled = self.next.filter(|&due| due <= now.timestamp());
        let due = std::mem::take(&mut self.is_called).then(|| now.timestamp()).or(scheduled)?;
        if let Some(scheduled) = scheduled {
            self.next = self.when.next(scheduled, now);
        }
        let skip = |why| Due::Skip(format!("The run of {} {why}.", show(due, now)));
        let last = |outcome| Some(LastRun { began: due, outcome, session: None });
        let outcome = if now.timestamp().duration_since(due) > GRACE {
            self.last = last(Outcome::Missed);
            skip("was missed while the bot was down, as was any since")
        } else if self.is_running() {
            skip("was skipped, because the one before has not finished")
        } else {
            self.last = last(Outcome::Running);
            Due::Run(Arc::clone(&self.running))
        };
        Some((Self { running: Arc::default(), ..self.clone() }, outcome))
    }

    fn is_running(&self) -> bool {
        Arc::strong_count(&self.running) > 1
    }

    fn describe(&self, now: &ZonedDateTime) -> String {
        let next = self.next.map_or("off".into(), |next| format!("next {}", show(next, now)));
        format!("{:?}: {}, {next}", self.name, self.when)
    }
}

impl LastRun {
    fn describe(self, now: &ZonedDateTime) -> String {
        let outcome = match self.outcome {
            Outcome::Running => "is under way",
            Outcome::Done => "finished",
            Outcome::Failed => "failed",
            Outcome::Missed => "was missed",
            Outcome::CutShort => "was cut short",
        };
        let session = self.session.map(|id| format!(", in session {id}")).unwrap_or_default();
        format!("The run of {} {outcome}{session}.", show(self.began, now))
    }
}

fn find<'a>(jobs: &'a mut [Job], name: &str) -> Result<&'a mut Job, ScheduleError> {
    let name = name.to_lowercase();
    jobs.iter_mut().find(|job| job.name.to_lowercase() == name).ok_or(ScheduleError::Unknown)
}

/// Lists the jobs. In a group, which others read, it lists only that group's jobs.
fn list(jobs: &[Job], asker: &Origin, now: &ZonedDateTime) -> String {
    let shown = jobs.iter().filter(|job| asker.chat.direct || job.origin.chat == asker.chat);
    let line = |job: &Job| {
        let start: String = job.prompt.chars().take(MAX_NAME).collect();
        let last = job.last.map(|last| format!("\n  {}", last.describe(now))).unwrap_or_default();
        format!("{}, in chat {}: {start:?}{last}", job.describe(now), job.origin.chat.id)
    };
    match shown.map(line).collect::<Vec<_>>().join("\n") {
        lines if lines.is_empty() => "No jobs.".into(),
        lines => lines,
    }
}

fn show(time: Timestamp, now: &ZonedDateTime) -> String {
    time.to_zoned_datetime(now.time_zone().clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
}
