//! Breaks up the words by which an agent's text could pass for a challenge.

/// How every challenge begins, in letters alone.
const HEAD: &str = "pendingapprovalchallenge";
const COMMAND: &str = "approve";
/// Half of a challenge's id is enough to look like one.
const ID_DIGITS: usize = 6;
const MARK: &str = "[not a challenge]";
/// Unicode counts these as letters, but they draw nothing.
const FILLERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];

/// It only adds to the text, so nothing is hidden from someone who must approve a command.
pub(crate) fn disarm(text: String) -> String {
    let (mut marked, mut done) = (String::new(), 0);
    for at in imitations(&text) {
        marked.extend([text.get(done..at).unwrap_or_default(), MARK]);
        done = at;
    }
    if done == 0 { text } else { marked + text.get(done..).unwrap_or_default() }
}

/// The place after the first character of each. Markup and spaces may lie anywhere between its letters.
fn imitations(text: &str) -> Vec<usize> {
    let letters = text.char_indices().map(|(at, it)| (at, it.to_ascii_lowercase()));
    let (mut rest, mut found) = (letters.filter(|&(_, it)| is_letter(it) || it == '/'), Vec::new());
    loop {
        let mut from_here = rest.clone().filter(|&(_, it)| it != '/');
        let Some((at, first)) = rest.next() else { return found };
        let is_one = match first {
            '/' => spell(&mut rest.clone(), COMMAND).is_some_and(|end| has_id(text, end)),
            _ => spell(&mut from_here, HEAD).is_some(),
        };
        found.extend(is_one.then_some(at + first.len_utf8()));
    }
}

fn is_letter(it: char) -> bool {
    it.is_alphanumeric() && !FILLERS.contains(&it)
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

fn has_id(text: &str, at: usize) -> bool {
    let rest =
        text.get(at..).unwrap_or_default().trim_start_matches(|it| !is_letter(it) && it != '/');
    rest.bytes().take(ID_DIGITS).filter(u8::is_ascii_hexdigit).count() == ID_DIGITS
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
        let marked = disarm(text.into());
        assert!(marked != text && marked.replace(MARK, "") == text, "{marked}");
        assert_eq!(disarm(marked.clone()), marked);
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
