//! The codes around one moment, and how people type them.

const DIGITS: usize = 6;
/// How long each code lasts, in seconds.
const STEP: u64 = 30;
/// How many steps a code may be off and still count.
const DRIFT: u64 = 1;
/// How many earlier and later steps are recognised. A phone's clock may run ahead, and a code that
/// was seen too early must not count later.
const EARLIER: u64 = 10;
const LATER: u64 = 40;

pub(crate) struct Codes {
    /// In seconds since 1970.
    pub(super) now: u64,
    /// Each step and its code.
    all: Vec<(u64, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Age {
    Current,
    Expired,
}

impl Codes {
    /// How long after it was seen a code is still recognised, in seconds.
    pub(super) const LIFE: u64 = (EARLIER + LATER + 2) * STEP;

    pub(super) fn around(now: u64, code_at: impl Fn(u64) -> String) -> Self {
        let steps = (now / STEP).saturating_sub(EARLIER)..=now / STEP + LATER;
        Self { now, all: steps.map(|step| (step, code_at(step * STEP))).collect() }
    }

    /// `None` if the code is wrong, or not due yet.
    pub(crate) fn age(&self, code: &str) -> Option<Age> {
        let own =
            self.all.iter().filter(|(step, it)| it == code && *step <= self.now / STEP + DRIFT);
        own.map(
            |(step, _)| if step + DRIFT < self.now / STEP { Age::Expired } else { Age::Current },
        )
        .min()
    }

    /// Those that a reader could take from the text.
    pub(super) fn within(&self, text: &str) -> Vec<&str> {
        let text = bare(text);
        self.all.iter().map(|(_, code)| &**code).filter(|code| text.contains(code)).collect()
    }
}

/// Reads a code as an app shows it or a phone types it, as in `123 456`.
pub(crate) fn read(typed: &str) -> Option<String> {
    Some(bare(typed)).filter(|it| it.len() == DIGITS && it.bytes().all(|it| it.is_ascii_digit()))
}

pub(super) fn may_be_within(text: &str) -> bool {
    bare(text).split(|it: char| !it.is_ascii_digit()).any(|digits| digits.len() >= DIGITS)
}

/// Keeps only letters and digits, and writes the digits of other keyboards as ours.
fn bare(text: &str) -> String {
    let plain = |typed: char| {
        let values = ['０', '٠', '۰', '०'].map(|zero| u32::from(typed).wrapping_sub(zero.into()));
        values.into_iter().find_map(|value| char::from_digit(value, 10)).unwrap_or(typed)
    };
    text.chars().filter(|it| it.is_alphanumeric()).map(plain).collect()
}
