//! One pass over a line of JSON, which checks all of it and picks out the members asked for.
//!
//! serde_json takes over twice as long, with further passes for depth and line ends. It still
//! decodes every escape and number that we use, and the fuzz target holds the two to one reading.
//!
//! What every frame needs is inlined by force, so that names become constants. The rest is kept out.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::spelling::{Respelt, respelt};

/// The deepest nesting in a frame. Parsers that recurse give up, or crash, at different depths.
const MAX_DEPTH: usize = 127;
/// Bytes of a long string that are looked at together.
const BLOCK: usize = 32;

/// Why a line is refused.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("it is not JSON")]
    Syntax,
    #[error("it holds a carriage return, where some readers would end the line")]
    CarriageReturn,
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("duplicate field `{0}`")]
    Repeated(&'static str),
    #[error(transparent)]
    Respelt(#[from] Respelt),
    #[error("a key, method, sessionId or sessionUpdate is not Unicode text")]
    NotText,
}

type Scanned<T = ()> = Result<T, Flaw>;

pub(crate) struct Scanner<'a> {
    line: &'a str,
    rest: &'a [u8],
    depth: usize,
    items: usize,
}

impl<'a> Scanner<'a> {
    /// Checks that `line` holds the one value that `read` takes from it, and no more. Gives the
    /// number of members and list items in it.
    #[inline(always)]
    pub(crate) fn whole(line: &'a str, read: impl FnOnce(&mut Self) -> Scanned) -> Scanned<usize> {
        let mut scanner = Self { line, rest: line.as_bytes(), depth: 0, items: 0 };
        read(&mut scanner)?;
        let ended = scanner.rest.iter().all(|byte| b" \t\r".contains(byte));
        ended.then_some(scanner.items).ok_or(Flaw::Syntax)
    }

    /// Takes these very bytes, which the caller knows to be right in this place.
    #[inline(always)]
    pub(crate) fn exactly(&mut self, text: &str) -> Scanned {
        self.rest = self.rest.strip_prefix(text.as_bytes()).ok_or(Flaw::Syntax)?;
        Ok(())
    }

    /// Counts the open objects and the members that [`Self::exactly`] takes.
    pub(crate) fn count(&mut self, objects: usize, members: usize) {
        self.depth += objects;
        self.items += members;
    }

    /// Has `read` take the value of each member in `names`, which must be spelt exactly and come at
    /// most once. Anything but an object has no members.
    #[inline(always)]
    pub(crate) fn members<const N: usize>(
        &mut self,
        names: [&'static str; N],
        mut read: impl FnMut(&mut Self, &'static str) -> Scanned,
    ) -> Scanned {
        if self.peek() != Some(b'{') {
            return self.skip();
        }
        let mut seen = [false; N];
        self.list(
            b'}',
            #[inline(always)]
            |scanner| {
                let key = scanner.key(names)?;
                scanner.expect(b':')?;
                match key.and_then(|key| names.get(key).zip(seen.get_mut(key))) {
                    Some((name, true)) => Err(Flaw::Repeated(name)),
                    Some((name, seen)) => {
                        *seen = true;
                        read(scanner, name)
                    }
                    None => scanner.skip(),
                }
            },
        )
    }

    /// Takes a key, and gives its place in `names`.
    #[inline(always)]
    fn key<const N: usize>(&mut self, names: [&'static str; N]) -> Scanned<Option<usize>> {
        // No name needs an escape, so these very bytes are a whole string that decodes to it.
        for (place, name) in names.into_iter().enumerate() {
            if let [b'"', within @ ..] = self.rest
                && let Some([b'"', after @ ..]) = within.strip_prefix(name.as_bytes())
            {
                self.rest = after;
                return Ok(Some(place));
            }
        }
        let key = self.text()?;
        match names.iter().position(|name| *name == key) {
            None => respelt(&key, &names).map_or(Ok(None), |respelt| Err(respelt.into())),
            place => Ok(place),
        }
    }

    /// A string, which is borrowed unless it has escapes.
    #[inline(always)]
    pub(crate) fn text(&mut self) -> Scanned<Cow<'a, str>> {
        let (Some(b'"'), start) = (self.peek(), self.offset()) else {
            return self.skip().and(Err(Flaw::NotText));
        };
        let text = match self.string()? {
            false => self.line.get(start + 1..self.offset() - 1).map(Cow::Borrowed),
            true => decode(self.since(start)).map(Cow::Owned),
        };
        text.ok_or(Flaw::NotText)
    }

    #[inline(always)]
    pub(crate) fn text_or_null(&mut self) -> Scanned<Option<Cow<'a, str>>> {
        match self.peek() {
            Some(b'n') => self.skip().map(|()| None),
            _ => self.text().map(Some),
        }
    }

    /// Any value, as it is written.
    pub(crate) fn raw(&mut self) -> Scanned<&'a str> {
        self.peek();
        let start = self.offset();
        self.skip().map(|()| self.since(start))
    }

    /// Checks any value.
    #[inline(always)]
    pub(crate) fn skip(&mut self) -> Scanned {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            _ => self.skip_all_but_text(),
        }
    }

    #[inline(never)]
    fn skip_all_but_text(&mut self) -> Scanned {
        match self.rest.first() {
            Some(b'[') => self.list(b']', Self::skip),
            Some(b'{') => self.list(
                b'}',
                #[inline(always)]
                |scanner| {
                    scanner.string()?;
                    scanner.expect(b':')?;
                    scanner.skip()
                },
            ),
            _ => self.word(),
        }
    }

    /// From an opening bracket, takes items with commas between them, and then `close`.
    #[inline(always)]
    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Scanned) -> Scanned {
        if self.depth == MAX_DEPTH {
            return Err(Flaw::TooDeep);
        }
        self.rest.split_off_first();
        self.depth += 1;
        let mut more = self.peek() != Some(close);
        while more {
            item(self)?;
            self.items += 1;
            more = self.takes(b',');
        }
        self.depth -= 1;
        self.expect(close)
    }

    /// Takes a string, and says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Scanned<bool> {
        self.expect(b'"')?;
        let rest = after_plain_text(self.rest);
        let plain = rest.strip_prefix(b"\"");
        self.rest = plain.or_else(|| after_escaped_text(rest)).ok_or(Flaw::Syntax)?;
        Ok(plain.is_none())
    }

    /// Takes a number, `true`, `false` or `null`.
    #[inline(never)]
    fn word(&mut self) -> Scanned {
        let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = self.rest.iter().take_while(is_in_word).count();
        let word = self.rest.split_off(..length).unwrap_or_default();
        match word {
            [b'1'..=b'9', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => Ok(()),
            _ => serde_json::from_slice(word).map(|IgnoredAny| ()).map_err(|_| self.unexpected()),
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Scanned {
        if self.takes(byte) { Ok(()) } else { Err(self.unexpected()) }
    }

    #[inline(always)]
    fn takes(&mut self, byte: u8) -> bool {
        (self.rest.first() == Some(&byte) || self.peek() == Some(byte))
            && self.rest.split_off_first().is_some()
    }

    /// Moves past any space, and gives the next byte.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        if let [next @ b'!'..=u8::MAX, ..] = self.rest {
            return Some(*next);
        }
        self.rest = after_space(self.rest);
        self.rest.first().copied()
    }

    #[cold]
    fn unexpected(&self) -> Flaw {
        if self.rest.starts_with(b"\r") { Flaw::CarriageReturn } else { Flaw::Syntax }
    }

    fn offset(&self) -> usize {
        self.line.len() - self.rest.len()
    }

    fn since(&self, start: usize) -> &'a str {
        self.line.get(start..self.offset()).unwrap_or_default()
    }
}

#[cold]
#[inline(never)]
fn after_space(mut bytes: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', after @ ..] = bytes {
        bytes = after;
    }
    bytes
}

#[cold]
fn decode(string: &str) -> Option<String> {
    serde_json::from_str(string).ok()
}

/// From a string's first escape, moves past its closing quote. Half a surrogate pair passes: Node
/// splits text anywhere.
#[inline(never)]
fn after_escaped_text(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        let after = match bytes {
            [b'"', after @ ..] => return Some(after),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', after @ ..] => after,
            [b'\\', b'u', a, b, c, d, after @ ..]
                if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) =>
            {
                after
            }
            _ => return None,
        };
        bytes = after_plain_text(after_simple_blocks(after));
    }
}

/// Skips to the first quote, backslash or control character. It looks at eight bytes at a time.
#[inline(always)]
fn after_plain_text(mut bytes: &[u8]) -> &[u8] {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Marks the bytes under `limit`. A borrow can mark others too, but only after the first.
    let under = |word: u64, limit: u8| word.wrapping_sub(each(limit));
    while let Some((word, after)) = bytes.split_first_chunk() {
        let word = u64::from_le_bytes(*word);
        // Flipping one bit puts the quote right after the control characters.
        let marks = under(word ^ each(b'"' ^ b' '), b' ' + 1) | under(word ^ each(b'\\'), 1);
        let marks = marks & !word & each(0x80);
        if marks != 0 {
            return bytes.get(marks.trailing_zeros() as usize / 8..).unwrap_or_default();
        }
        bytes = after;
    }
    after_plain_tail(bytes)
}

#[inline(never)]
fn after_plain_tail(bytes: &[u8]) -> &[u8] {
    let plain = bytes.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count();
    bytes.get(plain..).unwrap_or_default()
}

/// Moves past whole blocks whose only escapes are `\"`, `\n` and `\t`, of which source code has too
/// many to stop at each. With no `\\` in a block, every backslash there starts an escape.
fn after_simple_blocks(mut bytes: &[u8]) -> &[u8] {
    // The first byte has no backslash before it, and each later one is judged with the one before.
    while let Some(block @ [first, later @ ..]) = bytes.first_chunk::<{ BLOCK + 1 }>()
        && !matches!(first, b'"' | ..b' ')
    {
        // This has no branch, so that it is compiled to vector instructions.
        let stops = block.iter().zip(later).fold(false, |stops, (&before, &byte)| {
            let (escaped, quote) = (before == b'\\', byte == b'"');
            let simple = quote | (byte == b'n') | (byte == b't');
            stops | (byte < b' ') | (escaped & !simple) | (!escaped & quote)
        });
        if stops {
            break;
        }
        // An escape that is cut in two is left for the next block.
        bytes = bytes.get(BLOCK + usize::from(!block.ends_with(b"\\"))..).unwrap_or_default();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_serde(line: &str) {
        let has_inner_return = line.trim_end_matches([' ', '\t', '\r']).contains('\r');
        let is_json = serde_json::from_str::<IgnoredAny>(line).is_ok() && !has_inner_return;
        assert_eq!(Scanner::whole(line, Scanner::skip).is_ok(), is_json, "{line:?}");
        let picked = Scanner::whole(line, |line| line.members(["a"], |a, _| a.raw().map(drop)));
        assert!(is_json || picked.is_err(), "{line:?}");
    }

    #[test]
    fn every_change_of_one_character_is_judged_as_serde_judges_it() {
        let line =
            r#" {"a": [-0.5e+3, 10, true, false, null, [], {}], "bé": {"c":"\u00e9\"\\\n"}} "#;
        let letters = || (0..=0x80_u8).map(char::from).filter(|&letter| letter != '\n');
        for (at, old) in line.char_indices() {
            let (before, after) = (line.split_at(at).0, line.split_at(at + old.len_utf8()).1);
            agrees_with_serde(before);
            agrees_with_serde(&format!("{before}{after}"));
            for new in letters() {
                agrees_with_serde(&format!("{before}{new}{after}"));
                agrees_with_serde(&format!("{before}{new}{old}{after}"));
            }
        }
    }

    #[test]
    fn any_two_pieces_anywhere_in_a_long_string_are_judged_as_serde_judges_them() {
        let pieces = ["", "\"", "\\", "\\\"", "\\\\", "\\n", "\\x", "\\u00e9", "\\u", "\t", "é"];
        for (first, second) in pieces.iter().flat_map(|a| pieces.iter().map(move |b| (a, b))) {
            for (at, gap) in (0..3 * BLOCK).flat_map(|at| (0..3).map(move |gap| (at, gap))) {
                let [lead, gap, tail] = [at, gap, 2 * BLOCK].map(|count| "n".repeat(count));
                agrees_with_serde(&format!(r#""\n{lead}{first}{gap}{second}{tail}""#));
            }
        }
    }

    #[test]
    fn plain_text_ends_at_the_first_byte_that_matters_wherever_it_lies() {
        let is_plain = |byte: u8| byte >= b' ' && !b"\"\\".contains(&byte);
        for filler in [b' ', b'#', b']', 0x80, 0xff] {
            for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
                let mut bytes = [filler; 19];
                bytes[at] = byte;
                let left = if is_plain(byte) { 0 } else { bytes.len() - at };
                assert_eq!(after_plain_text(&bytes).len(), left, "{bytes:?}");
            }
        }
    }
}
