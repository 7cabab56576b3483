//! The members of a frame that the gate goes by.

use std::borrow::Cow;

use crate::scanner::{Flaw, Scanner};

/// It opens two objects. With `update`, they have five members.
const UPDATE_HEAD: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;

/// Each is there at most once, and in no other spelling.
#[derive(Debug, Default, PartialEq)]
pub struct Members<'a> {
    pub line: &'a str,
    /// As JSON, like `result` and `error`.
    pub id: Option<&'a str>,
    pub method: Option<Cow<'a, str>>,
    /// `params.sessionId`.
    pub session: Option<Cow<'a, str>>,
    /// `params.update.sessionUpdate`.
    pub update: Option<Cow<'a, str>>,
    pub result: Option<&'a str>,
    /// `None` if it is null.
    pub error: Option<&'a str>,
    /// How many members and list items the line has, at any depth.
    pub items: usize,
}

impl<'a> Members<'a> {
    /// Reads a line that has lost its line feed.
    #[inline(never)]
    pub fn read(line: &'a [u8]) -> Result<Self, Flaw> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| Flaw::NotUtf8)?;
        match Self::of_usual_update(line) {
            Some(members) => Ok(members),
            None => Self::of_any(line),
        }
    }

    /// Most frames are updates, spelt alike round their two values. To compare that spelling is
    /// quicker than to scan it. This gives what [`Self::of_any`] would, or leaves the line to it.
    #[inline(always)]
    fn of_usual_update(line: &'a str) -> Option<Self> {
        let (mut session, mut update) = (None, None);
        let items = Scanner::whole(
            line,
            #[inline(always)]
            |line| {
                line.exactly(UPDATE_HEAD)?;
                line.count(2, 5);
                session = Some(line.text()?);
                line.exactly(r#","update":"#)?;
                scan_update(line, &mut update)?;
                line.exactly("}}")
            },
        );
        let method = Some("session/update".into());
        Some(Self { line, method, session, update, items: items.ok()?, ..Self::default() })
    }

    #[inline(never)]
    fn of_any(line: &'a str) -> Result<Self, Flaw> {
        let mut found = Self { line, ..Self::default() };
        let names = ["jsonrpc", "method", "params", "id", "result", "error"];
        let member = |value: &mut Scanner<'a>, name| {
            match name {
                "method" => found.method = Some(value.text()?),
                "params" => found.scan_params(value)?,
                "id" => found.id = Some(value.raw()?),
                "result" => found.result = Some(value.raw()?),
                "error" => found.error = Some(value.raw()?).filter(|&error| error != "null"),
                _ => value.skip()?,
            }
            Ok(())
        };
        found.items = Scanner::whole(line, |line| line.members(names, member))?;
        Ok(found)
    }

    #[inline(never)]
    fn scan_params(&mut self, params: &mut Scanner<'a>) -> Result<(), Flaw> {
        params.members(["sessionId", "update"], |value, name| match name {
            "sessionId" => value.text_or_null().map(|id| self.session = id),
            _ => scan_update(value, &mut self.update),
        })
    }
}

#[inline(always)]
fn scan_update<'a>(update: &mut Scanner<'a>, kind: &mut Option<Cow<'a, str>>) -> Result<(), Flaw> {
    update.members(
        ["sessionUpdate"],
        #[inline(always)]
        |value, _| value.text_or_null().map(|text| *kind = text),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s""#;

    /// Says whether the line is a usual update.
    fn is_read_alike(line: &str) -> bool {
        let Some(usual) = Members::of_usual_update(line) else { return false };
        assert_eq!(Members::of_any(line).unwrap(), usual);
        true
    }

    #[test]
    fn a_usual_update_with_any_character_changed_is_read_as_any_frame_is() {
        let update = r#"{"sessionUpdate":"k","sessionUpdatf":[1,{"a":"\n"}],"SessionUpdatf":0}"#;
        let line = format!(r#"{HEAD},"update":{update}}}}}"#);
        assert!(is_read_alike(&line));
        for at in 0..line.len() {
            let (before, after) = (line.split_at(at).0, line.split_at(at + 1).1);
            is_read_alike(before);
            is_read_alike(&format!("{before}{after}"));
            for new in (0..=0x80_u8).map(char::from) {
                is_read_alike(&format!("{before}{new}{after}"));
                is_read_alike(&format!("{before}{new}{}", line.split_at(at).1));
            }
        }
    }

    #[test]
    fn a_usual_update_hides_no_further_member_and_no_depth() {
        for end in [r#","sessionId":"t"}}"#, r#"},"method":"fs/write_text_file"}"#, "}}{}"] {
            assert!(Members::read(format!(r#"{HEAD},"update":{{}}{end}"#).as_bytes()).is_err());
        }
        let nested = |n| format!(r#"{HEAD},"update":{}{}}}}}"#, "[".repeat(n), "]".repeat(n));
        assert!(is_read_alike(&nested(125)));
        assert!(Members::read(nested(126).as_bytes()).is_err());
    }
}
