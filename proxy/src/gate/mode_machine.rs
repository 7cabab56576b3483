//! One session's mode: what it is, what it was last settled for, and the change that is under way.

use std::time::Duration;

use serde_json::Value;

use crate::Permits;
use crate::modes::{Modes, PermissionOption, PermissionOptions};
use crate::policy::Ceiling;
use crate::profile::conventions::{approves_nothing, only_edits};
use crate::wire::Id;

/// Times in one turn that we move an agent back, before we drop its session.
const MAX_CORRECTIONS: u32 = 16;

#[derive(Default)]
pub(super) struct ModeMachine {
    modes: Modes,
    pub(super) options: PermissionOptions,
    current: Option<String>,
    /// The ceiling for which the agent last confirmed a mode.
    settled: Option<Ceiling>,
    /// There is one at a time, since agents need not answer in order. Prompts wait for it.
    change: Option<Change>,
    /// The last mode that the agent reported during the change.
    noticed: Option<String>,
    demote_by: Option<Duration>,
    full_access_refused: bool,
    is_chosen_by_option: bool,
    /// Times in this turn that the agent has moved itself above the ceiling.
    corrections: u32,
}

pub(super) enum Change {
    /// `session/load` or `session/resume`.
    Loading,
    ByClient {
        deadline: Duration,
    },
    ByUs {
        request: Id,
        ceiling: Ceiling,
        mode: String,
        deadline: Duration,
    },
    /// We turn off a config option that has ended the agent's requests for permission.
    Lowering {
        request: Id,
        option: String,
        value: Value,
        deadline: Duration,
    },
}

/// What a session needs in order to be under its ceiling.
pub(super) enum Need {
    Nothing,
    /// Its present mode is right, and only has to be recorded.
    Settle,
    Mode(String),
    /// A config option has to get this value.
    Option(String, Value),
    /// It needs a mode that the agent does not offer.
    Impossible,
}

/// What came of settling a session.
pub(super) struct Settled {
    pub(super) is_new: bool,
    pub(super) ends_demotion: bool,
}

impl ModeMachine {
    pub(super) fn modes(&self) -> &Modes {
        &self.modes
    }

    pub(super) fn current(&self) -> Option<&str> {
        self.current.as_deref()
    }

    pub(super) fn has_full_access(&self) -> bool {
        self.current.is_some() && self.current() == self.modes.mode_for(Ceiling::FullAccess)
    }

    pub(super) fn refused_full_access(&self) -> bool {
        self.full_access_refused
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    pub(super) fn is_changing(&self) -> bool {
        self.change.is_some()
    }

    pub(super) fn is_loading(&self) -> bool {
        matches!(self.change, Some(Change::Loading))
    }

    pub(super) fn is_being_steered(&self) -> bool {
        matches!(self.change, Some(Change::ByUs { .. }))
    }

    pub(super) fn is_being_demoted(&self) -> bool {
        self.demote_by.is_some()
    }

    /// Whether the session can have been given a mode. That is false only until its first load is answered.
    pub(super) fn was_steered(&self) -> bool {
        self.is_settled() || !self.is_loading()
    }

    /// When the agent must have answered.
    pub(super) fn deadline(&self) -> Option<Duration> {
        let change = match self.change {
            Some(
                Change::ByUs { deadline, .. }
                | Change::ByClient { deadline }
                | Change::Lowering { deadline, .. },
            ) => Some(deadline),
            Some(Change::Loading) | None => None,
        };
        change.into_iter().chain(self.demote_by).min()
    }

    pub(super) fn need(&self, ceiling: Ceiling, permits: &Permits) -> Need {
        // Full access is left first, since that mode may keep such an option on.
        let is_unguarded = self.current().is_some_and(|mode| self.modes.is_unguarded(mode));
        if let Some(option) = self.option_above(ceiling).filter(|_| !is_unguarded) {
            return Need::Option(option.id.clone(), option.guarded.clone());
        } else if self.settled == Some(ceiling) && !self.is_being_demoted() {
            return Need::Nothing;
        }
        let modes = &self.modes;
        let full_access = modes.mode_for(Ceiling::FullAccess);
        let raising = ceiling == Ceiling::FullAccess && self.settled != Some(ceiling);
        // A mode that was chosen and is still permitted is kept, such as plan mode at a revoke.
        let is_kept = |mode: &&str| {
            // The mode that a session starts in is kept only if it cannot approve a command by itself.
            let is_modest = modes.mode_for(Ceiling::Restricted) == Some(mode)
                || only_edits(mode)
                || approves_nothing(mode);
            (self.is_settled() || (is_modest && permits.modes.default_id.is_none()))
                && modes.permit(mode, ceiling, permits).is_ok()
        };
        let kept = self.current().filter(is_kept);
        let target = if ceiling == Ceiling::Restricted {
            modes.mode_for(ceiling)
        } else if raising && full_access.is_some() && !self.full_access_refused {
            full_access
        } else if modes.offered.is_empty()
            || (full_access.is_none() && kept.is_some() && self.is_settled())
        {
            return Need::Settle;
        } else {
            kept.or(modes.mode_for(Ceiling::Default))
        };
        target.map_or(Need::Impossible, |mode| Need::Mode(mode.into()))
    }

    pub(super) fn option_above(&self, ceiling: Ceiling) -> Option<&PermissionOption> {
        self.options.raised().filter(|_| ceiling < Ceiling::FullAccess)
    }

    /// Takes in what the agent offers, and the mode that it says it is in.
    pub(super) fn offer(&mut self, modes: Modes, current: Option<&str>) {
        (self.modes, self.is_chosen_by_option) = (modes, false);
        self.current = current.map(Into::into);
    }

    /// The client shows the mode as this config option, and only the reply to setting that one
    /// lists the options for us to pass on. So we set the mode the same way from now on.
    pub(super) fn choose_by(&mut self, option: &str) {
        self.is_chosen_by_option |= self.modes.option.as_deref() == Some(option);
    }

    /// Whether the mode is both in `modes` and in a config option. A client shows only one of them.
    pub(super) fn is_shown_twice(&self) -> bool {
        self.modes.has_set_mode && self.modes.option.is_some()
    }

    /// The config option by which we set the mode, if not by `session/set_mode`.
    pub(super) fn set_by(&self) -> Option<&str> {
        let is_used = self.is_chosen_by_option || !self.modes.has_set_mode;
        self.modes.option.as_deref().filter(|_| is_used)
    }

    /// After a set-up, whether or not it worked, the mode has to be set again.
    pub(super) fn unsettle(&mut self) {
        (self.change, self.settled) = (None, None);
    }

    pub(super) fn begin(&mut self, change: Change) {
        (self.change, self.noticed) = (Some(change), None);
    }

    /// Ends our change if this reply is to it, and gives what we had asked for.
    pub(super) fn end_our_change(&mut self, reply: Option<&Id>) -> Option<Change> {
        self.change.take_if(|change| match change {
            Change::ByUs { request, .. } | Change::Lowering { request, .. } => {
                Some(&*request) == reply
            }
            Change::Loading | Change::ByClient { .. } => false,
        })
    }

    /// Ends a change of mode that the client began, and says whether there was one.
    pub(super) fn end_clients_change(&mut self) -> bool {
        self.change.take_if(|change| matches!(change, Change::ByClient { .. })).is_some()
    }

    /// Records that the agent has taken our mode. Returns the previous mode, and any that the agent
    /// reported meanwhile.
    pub(super) fn confirm(&mut self, mode: &str) -> (Option<String>, Option<String>) {
        (self.current.replace(mode.into()), self.noticed.take())
    }

    /// Records a refused mode. Returns true for the first refusal of the full-access mode, which does
    /// not drop the session.
    pub(super) fn note_refusal(&mut self, mode: &str) -> bool {
        self.modes.mode_for(Ceiling::FullAccess) == Some(mode)
            && !std::mem::replace(&mut self.full_access_refused, true)
    }

    /// Records that the mode is right for `ceiling`. A demotion ends only if that is still the
    /// session's ceiling, and no option is above it.
    pub(super) fn settle(&mut self, ceiling: Ceiling, is_current: bool) -> Settled {
        let is_done = is_current && self.option_above(ceiling).is_none();
        self.full_access_refused &= ceiling == Ceiling::FullAccess;
        Settled {
            is_new: self.settled.replace(ceiling) != Some(ceiling),
            ends_demotion: self.demote_by.take_if(|_| is_done).is_some(),
        }
    }

    pub(super) fn observe(&mut self, mode: &str) {
        self.current = Some(mode.into());
        self.noticed = self.is_changing().then(|| mode.into());
    }

    /// Notes a move above the ceiling, and says whether there have been too many.
    pub(super) fn stray_to(&mut self, mode: Option<String>) -> bool {
        self.current = mode.or(self.current.take());
        self.corrections += 1;
        self.corrections > MAX_CORRECTIONS
    }

    pub(super) fn begin_turn(&mut self) {
        self.corrections = 0;
    }

    /// Sets the deadline for a demotion, unless there is an earlier one.
    pub(super) fn demote_by(&mut self, deadline: Duration) {
        self.demote_by.get_or_insert(deadline);
    }

    /// Gives up any change, and says whether the session had been in use.
    pub(super) fn abandon(&mut self) -> bool {
        self.change = None;
        self.demote_by.take().is_some() || self.is_settled()
    }
}
