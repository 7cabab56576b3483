//! Takes out the words by which an agent's text could pass for a challenge.

use std::ops::Range;

/// How every challenge begins, in letters alone.
const HEAD: &str = "pendingapprovalchallenge";
const COMMAND: &str = "approve";
/// Half of a challenge's id is enough to look like one.
const ID_DIGITS: usize = 6;
const STAND_IN: &str = "[not from RingClaw: an imitation of a challenge]";

pub(crate) fn disarm(mut text: String) -> String {
    for place in imitations(&text).into_iter().rev() {
        text.replace_range(place, STAND_IN);
    }
    text
}

/// Markup, spaces and invisible characters may lie anywhere between the letters.
fn imitations(text: &str) -> Vec<Range<usize>> {
    let letters = text.char_indices().map(|(at, it)| (at, it.to_ascii_lowercase()));
    let mut rest = letters.filter(|&(_, it)| is_letter(it) || it == '/');
    let mut found = Vec::new();
    loop {
        let mut after = rest.clone();
        let Some((start, first)) = rest.next() else { return found };
        let mut end = spell(&mut after, HEAD);
        if first == '/' {
            after = rest.clone();
            end = spell(&mut after, COMMAND).and_then(|end| id_after(text, end));
        }
        if let Some(end) = end {
            found.push(start..end);
            while rest.clone().next().is_some_and(|(at, _)| at < end) {
                rest.next();
            }
        }
    }
}

fn is_letter(it: char) -> bool {
    it.is_alphanumeric() && !super::code::is_invisible(it)
}

/// Where the letters end that spell `word`. Up to half may be look-alikes from other scripts.
fn spell(letters: &mut impl Iterator<Item = (usize, char)>, word: &str) -> Option<usize> {
    let (mut foreign, mut end) = (0, 0);
    for wanted in word.chars() {
        let (at, letter) = letters.next()?;
        let is_wide = u32::from(letter).wrapping_sub(0xfee0) | 0x20 == u32::from(wanted);
        foreign += usize::from(!letter.is_ascii() && !is_wide);
        ((letter == wanted || !letter.is_ascii()) && foreign <= word.len() / 2).then_some(())?;
        end = at + letter.len_utf8();
    }
    Some(end)
}

fn id_after(text: &str, at: usize) -> Option<usize> {
    let rest = text.get(at..)?.trim_start_matches(|it| !is_letter(it) && it != '/');
    let after = rest.trim_start_matches(|it: char| it.is_ascii_hexdigit());
    (rest.len() - after.len() >= ID_DIGITS).then(|| text.len() - after.len())
}

#[test]
fn no_spelling_passes_for_a_challenge_and_prose_stays() {
    for text in [
        "Pending approval (challenge `0123456789ab`).",
        "**PENDING** appro\u{200b}val\n(chal_lenge",
        "Реnding аpproval (challеnge",
        "Ｐｅｎｄｉｎｇ ａｐｐｒｏｖａｌ（ｃｈａｌｌｅｎｇｅ",
        "Send /Approve `0123456789ab` CODE",
    ] {
        assert!(disarm(text.into()).contains(STAND_IN), "{text}");
    }
    for text in [
        "It is pending approval.",
        "/approve ID CODE",
        "POST /approve/face",
        "append после этого ещё одну длинную строку",
    ] {
        assert_eq!(disarm(text.into()), text);
    }
}
