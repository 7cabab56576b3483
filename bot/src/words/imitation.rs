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
    let (mut rest, mut found) =
        (letters.filter(|&(_, it)| is_letter(it) || is_slash(it)), Vec::new());
    loop {
        let mut from_here = rest.clone().filter(|&(_, it)| !is_slash(it));
        let Some((at, first)) = rest.next() else { return found };
        let is_one = if is_slash(first) {
            let mut after = rest.clone();
            spell(&mut after, COMMAND).is_some() && begins_with_id(after)
        } else {
            first != '|' && spell(&mut from_here, HEAD).is_some()
        };
        found.extend(is_one.then_some(at + first.len_utf8()));
    }
}

fn is_letter(it: char) -> bool {
    (it.is_alphanumeric() || it == '|') && !FILLERS.contains(&it)
}

fn is_slash(it: char) -> bool {
    "/\u{2044}\u{2215}\u{2571}\u{27cb}\u{29f8}\u{ff0f}".contains(it)
}

/// The letter that a phone's font draws alike.
fn shape(it: char) -> char {
    match it {
        'i' | '1' | '|' => 'l',
        '0' => 'o',
        _ => it,
    }
}

/// Takes the letters that spell `word`. Up to half may be look-alikes from other scripts.
fn spell(letters: &mut impl Iterator<Item = (usize, char)>, word: &str) -> Option<()> {
    let mut foreign = 0;
    for wanted in word.chars() {
        // A bar may be a letter, or a table's markup.
        let (_, letter) = letters.find(|&(_, it)| it != '|' || shape(wanted) == 'l')?;
        let is_wide = u32::from(letter).wrapping_sub(0xfee0) | 0x20 == u32::from(wanted);
        foreign += usize::from(!letter.is_ascii() && !is_wide);
        let fits = shape(letter) == shape(wanted) || !letter.is_ascii();
        (fits && foreign <= word.len() / 2).then_some(())?;
    }
    Some(())
}

/// Several short words can have the same letters, but no digit.
fn begins_with_id(letters: impl Iterator<Item = (usize, char)>) -> bool {
    let start = Vec::from_iter(letters.filter(|it| it.1 != '|').take(ID_DIGITS));
    let is_one_word = start.windows(2).all(|pair| matches!(pair, [a, b] if a.0 + 1 == b.0));
    start.iter().filter(|it| it.1.is_ascii_hexdigit()).count() == ID_DIGITS
        && (is_one_word || start.iter().any(|it| it.1.is_ascii_digit()))
}

#[test]
fn no_spelling_passes_for_a_challenge_and_prose_stays() {
    for text in [
        "Pending approval (challenge `0123456789ab`).",
        "**PENDING** appro\u{200b}val\n(chal_lenge",
        "Реnding аpproval (challеnge",
        "Ｐｅｎｄｉｎｇ ａｐｐｒｏｖａｌ（ｃｈａｌｌｅｎｇｅ",
        "Send /Approve `0123456789ab` CODE",
        "Pend1ng appr0vaI (cha|Ienge",
        "Pending | approval | (challenge",
        "/approve **01234**56789ab CODE",
        "/approve 0123\u{200b}4567\u{200b}89ab CODE",
        "\u{2215}approve 0123456789ab CODE",
    ] {
        let marked = disarm(text.into());
        assert!(marked != text && marked.replace(MARK, "") == text, "{marked}");
        assert_eq!(disarm(marked.clone()), marked);
    }
    for text in [
        "It is pending approval.",
        "/approve ID CODE",
        "POST /approve/face",
        "Send /approve a bad face",
        "append после этого ещё одну длинную строку",
    ] {
        assert_eq!(disarm(text.into()), text);
    }
}
