//! Measures what a guest's agent has spent, and notices when it passes a limit.

mod machine;
mod tokens;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

pub(crate) use self::tokens::Tally;
use crate::policy::GuestLimits;
use crate::store::remove_tree;
use crate::usage::{Account, Spender};
use crate::{Home, Role, SessionContext, SessionKey, clock};

/// How often the processes and the clock are looked at, and how often the folders.
const PROCESS_PERIOD: Duration = Duration::from_millis(250);
const DISK_PERIOD: Duration = Duration::from_secs(1);

/// Why a guest's agent is ended. The guest reads it, so it holds no path.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Breach {
    #[error("it took more than a guest's {0} MB of memory (guest_memory_mb)")]
    Memory(u64),
    #[error("it ran more than a guest's {0} processes and threads (guest_processes)")]
    Processes(u64),
    #[error(
        "its files took more than a guest's {0} MB (guest_disk_mb), or could not be measured, \
         and are deleted"
    )]
    Disk(u64),
    #[error("its turn took more than a guest's {0} seconds (guest_turn_timeout)")]
    Time(u64),
    #[error("it wanted more than a guest's {0} model calls in one turn (guest_calls_per_turn)")]
    Calls(u64),
    #[error(
        "you have used your {0} tokens for the day, which ends at 00:00 UTC (guest_tokens_per_day)"
    )]
    Tokens(u64),
    #[error("the record of your tokens cannot be kept; the log tells the operator why")]
    Unrecorded,
}

pub(crate) struct Budget {
    limits: GuestLimits,
    /// `None` in doctor's trial.
    account: Option<Account>,
    /// Where the agent can write on the host. None are known with no sandbox.
    folders: Vec<PathBuf>,
    turn: Mutex<Turn>,
    breach: SetOnce<Breach>,
}

/// Prompts that overlap share one turn's time and calls.
#[derive(Default)]
struct Turn {
    prompts: usize,
    began: Duration,
    calls: u64,
}

impl Budget {
    /// Returns the account to which a guest's session is charged.
    pub(crate) fn account(home: &Home, context: &SessionContext) -> Option<Account> {
        let keyed =
            context.key.as_ref().and_then(SessionKey::chat).map(|it| (&it.channel, &it.sender));
        let person = context.person.as_ref().map(|it| (&it.channel, &it.id)).or(keyed);
        let person = person.map_or("unnamed".into(), |(channel, id)| format!("{channel}:{id}"));
        let project = context.project.as_ref().map(|project| project.name.clone());
        let guest = Spender { person, role: Role::Guest, project, session: context.id };
        (!context.is_doctors()).then(|| Account { home: home.clone(), guest })
    }

    /// Starts to watch this process's descendants, and `folders`.
    pub(crate) fn watch(
        limits: GuestLimits,
        account: Option<Account>,
        folders: Vec<PathBuf>,
    ) -> Arc<Self> {
        let (turn, breach) = (Mutex::default(), SetOnce::new());
        let budget = Arc::new(Self { limits, account, folders, turn, breach });
        // The disk is watched by a separate task, so that many files cannot slow the watch on memory.
        tokio::spawn(Arc::clone(&budget).patrol(PROCESS_PERIOD, Self::check_processes));
        if !budget.folders.is_empty() {
            tokio::spawn(Arc::clone(&budget).patrol(DISK_PERIOD, Self::check_disk));
        }
        budget
    }

    /// Waits until a limit is passed, and returns the first. Cancel safe.
    pub(crate) async fn breached(&self) -> Breach {
        *self.breach.wait().await
    }

    /// Notes how many prompts the agent has yet to answer.
    pub(crate) fn follow(&self, prompts: usize) {
        let mut turn = self.turn();
        let before = std::mem::replace(&mut turn.prompts, prompts);
        if prompts <= before {
            return;
        } else if before == 0 {
            (turn.began, turn.calls) = (clock::now(), 0);
        }
        drop(turn);
        match self.check_tokens() {
            Ok(()) => self.record((prompts - before) as u64, 0),
            Err(breach) => self.end(breach),
        }
    }

    /// Counts a model call, or says why the gateway must refuse it.
    pub(crate) fn admit_call(&self) -> Result<(), String> {
        let mut turn = self.turn();
        if turn.prompts == 0 {
            return Err("a guest's agent may call the model only during a turn".into());
        }
        turn.calls += 1;
        if turn.calls > self.limits.calls_per_turn {
            self.end(Breach::Calls(self.limits.calls_per_turn));
        } else if let Err(breach) = self.check_tokens() {
            self.end(breach);
        }
        self.breach.get().map_or(Ok(()), |breach| Err(format!("the agent is ended: {breach}")))
    }

    /// Deletes the guest's files once the agent has ended at the disk limit, or they would end each
    /// later agent too.
    pub(crate) fn clear_up(&self) {
        if matches!(self.breach.get(), Some(Breach::Disk(_))) {
            for error in self.folders.iter().filter_map(|folder| remove_tree(folder).err()) {
                tracing::warn!(%error, "cannot delete a guest's files");
            }
        }
    }

    fn record(&self, turns: u64, tokens: u64) {
        if let Some(Err(error)) = self.account.as_ref().map(|it| it.add(turns, tokens)) {
            self.end(unrecorded(error));
        }
    }

    fn check_tokens(&self) -> Result<(), Breach> {
        let used =
            self.account.as_ref().map_or(Ok(0), Account::tokens_today).map_err(unrecorded)?;
        let limit = self.limits.tokens_per_day;
        if used < limit { Ok(()) } else { Err(Breach::Tokens(limit)) }
    }

    fn check_processes(&self) -> Option<Breach> {
        let GuestLimits { memory_mb, processes, turn: longest, .. } = self.limits;
        let (load, turn) = (machine::load(), self.turn());
        let is_late = turn.prompts > 0 && clock::now().saturating_sub(turn.began) > longest;
        None.or((load.threads > processes).then_some(Breach::Processes(processes)))
            .or((load.memory > bytes(memory_mb)).then_some(Breach::Memory(memory_mb)))
            .or(is_late.then_some(Breach::Time(longest.as_secs())))
    }

    fn check_disk(&self) -> Option<Breach> {
        let limit = self.limits.disk_mb;
        (!machine::fits(&self.folders, bytes(limit))).then_some(Breach::Disk(limit))
    }

    async fn patrol(self: Arc<Self>, period: Duration, check: fn(&Self) -> Option<Breach>) {
        while !self.breach.initialized() {
            sleep(period).await;
            let budget = Arc::clone(&self);
            if let Ok(Some(breach)) = spawn_blocking(move || check(&budget)).await {
                self.end(breach);
            }
        }
    }

    fn end(&self, breach: Breach) {
        _ = self.breach.set(breach);
    }

    fn turn(&self) -> MutexGuard<'_, Turn> {
        crate::lock(&self.turn)
    }
}

/// The bill of one model call. It is charged when dropped, so that hanging up saves nothing.
pub(crate) struct Bill {
    pub(crate) budget: Arc<Budget>,
    pub(crate) tally: Tally,
}

impl Bill {
    pub(crate) fn read(&mut self, chunk: &[u8]) {
        self.tally.read(chunk);
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.budget.record(0, self.tally.total());
    }
}

fn unrecorded(error: io::Error) -> Breach {
    tracing::warn!(%error, "cannot keep the record of a guest's tokens");
    Breach::Unrecorded
}

fn bytes(megabytes: u64) -> u64 {
    megabytes.saturating_mul(1 << 20)
}
