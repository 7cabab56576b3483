//! Takes what agents report of each turn to the record of usage, without delaying a reply.

mod running_costs;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{io, mem};

use ringclaw_proxy::usage::{self, Cost, Row, Spender, Used};
use ringclaw_proxy::{Home, Role};
use tokio::task::spawn_blocking;

use self::running_costs::RunningCosts;
use crate::acp::RunningCost;
use crate::agents::AgentSelection;
use crate::lock;

pub(crate) struct UsageRecorder {
    home: Home,
    selection: Arc<AgentSelection>,
    unwritten: Mutex<Vec<Report>>,
    /// Held during a write, so that a slow disk takes up only one thread.
    writing: tokio::sync::Mutex<()>,
}

/// One turn's figures.
pub(crate) struct Report {
    pub(crate) spender: Spender,
    /// The agent's own id for the history, to which the running cost belongs. It is `None` for a
    /// history that lasts for one turn.
    pub(crate) history: Option<String>,
    pub(crate) tokens: u64,
    pub(crate) cost: Option<RunningCost>,
}

impl UsageRecorder {
    pub(crate) fn new(home: Home, selection: Arc<AgentSelection>) -> Self {
        Self { home, selection, unwritten: Mutex::default(), writing: Default::default() }
    }

    /// The name of the innermost project that holds the folder, or else the folder's path.
    pub(crate) fn project_of(&self, folder: &Path) -> String {
        let catalog = self.selection.catalog();
        let around = catalog.config.agents.projects().iter().filter_map(|project| {
            // A folder that `/cwd` chose has its links resolved, and a project's path may not.
            let paths = [project.path.canonicalize().unwrap_or_default(), project.path.clone()];
            let path = paths.into_iter().find(|it| it.has_root() && folder.starts_with(it))?;
            Some((path.components().count(), &project.name))
        });
        around.max().map_or_else(|| folder.display().to_string(), |(_, name)| name.clone())
    }

    /// Every later [`Self::read`] has the report. The future writes it, and logs a failure.
    pub(crate) fn add(self: &Arc<Self>, report: Report) -> impl Future<Output = ()> + use<> {
        lock(&self.unwritten).push(report);
        let this = Arc::clone(self);
        async move { this.write().await }
    }

    /// What is on record for so many days, up to today.
    pub(crate) async fn read(&self, days: u16) -> io::Result<Vec<Row>> {
        self.write().await;
        let home = self.home.clone();
        spawn_blocking(move || usage::read(&home, Some(days))).await?
    }

    async fn write(&self) {
        let _writing = self.writing.lock().await;
        let (home, reports) = (self.home.clone(), mem::take(&mut *lock(&self.unwritten)));
        if !reports.is_empty()
            && let Ok(Err(error)) = spawn_blocking(move || write(&home, reports)).await
        {
            tracing::warn!(%error, "cannot record a turn's usage");
        }
    }
}

fn write(home: &Home, reports: Vec<Report>) -> io::Result<()> {
    let has_cost = reports.iter().any(|report| report.cost.is_some());
    let mut costs = if has_cost { RunningCosts::read(home)? } else { RunningCosts::default() };
    let figures = reports.into_iter().map(|Report { spender, history, tokens, cost }| {
        let cost = cost.map(|now| match spender.session.zip(history) {
            Some((session, history)) => costs.increase(session, &history, &now),
            None => Cost::new(Cost::millionths(now.amount), &now.currency),
        });
        // A guest's proxy has counted the turn.
        let turns = u64::from(spender.role == Role::Owner);
        (spender, Used { turns, tokens, cost: cost.unwrap_or_default() })
    });
    usage::add(home, figures.collect())?;
    // This comes last, so that a cost which was not recorded counts for the session's next turn.
    if has_cost { costs.write(home) } else { Ok(()) }
}
