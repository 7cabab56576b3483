//! Reads `/approve` and `/deny`.

use crate::approvals::Attempt;
use crate::second_factor::codes;

const ID_LENGTH: usize = 12;
/// The most challenges that one command names.
const MAX_IDS: usize = 16;

/// The code comes last, and may have a space in it.
pub(super) fn read_attempt(tidied: &str) -> Option<Attempt> {
    let (ids, rest) = split(tidied)?;
    Some(Attempt { ids, code: codes::read(&rest)? })
}

pub(super) fn read_ids(tidied: &str) -> Option<Vec<String>> {
    split(tidied).filter(|(_, rest)| rest.is_empty()).map(|(ids, _)| ids)
}

/// The ids at the start, however they were copied from a post, and what follows them.
fn split(tidied: &str) -> Option<(Vec<String>, String)> {
    let mut words =
        tidied.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).peekable();
    let is_id =
        |word: &&str| word.len() == ID_LENGTH && word.bytes().all(|it| it.is_ascii_hexdigit());
    let mut ids = Vec::from_iter(std::iter::from_fn(|| words.next_if(is_id)).map(String::from));
    ids.sort();
    ids.dedup();
    (1..=MAX_IDS).contains(&ids.len()).then(|| (ids, words.collect()))
}

#[test]
fn ids_and_a_code_are_read_as_a_phone_gives_them() {
    let ids = vec!["012345678901".to_owned(), "0123456789ab".into()];
    let meant = Some(Attempt { ids, code: "123456".into() });
    assert_eq!(read_attempt("`0123456789ab`, 012345678901\n123\u{a0}456"), meant);
    assert_eq!(read_attempt("0123456789ab 012345678901 １２３４５６"), meant);
    for typed in ["123456", "0123456789ab", "0123456789ab 12345", "0123456789ab code"] {
        assert_eq!(read_attempt(typed), None);
    }
}
