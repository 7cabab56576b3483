//! The members of a frame that the gate goes by.

use std::borrow::Cow;

use crate::scanner::{Flaw, Scanner};

/// The usual start of an update. It opens two objects, which have five members once `update` is counted.
const UPDATE_HEAD: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;

/// Each member may appear at most once, and only in its exact spelling.
#[derive(Debug, Default, PartialEq)]
pub struct Members<'a> {
    pub line: &'a str,
    /// The id as raw JSON, like `result` and `error`.
    pub id_as_written: Option<&'a str>,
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
    /// Reads a line that has lost its line feed. It does so in place, since to move the members
    /// would take a tenth of a small frame's time.
    #[inline(never)]
    pub fn read(&mut self, line: &'a [u8]) -> Result<(), Flaw> {
        let line = simdutf8::basic::from_utf8(line).map_err(|_| Flaw::NotUtf8)?;
        self.read_usual_update(line).or_else(|_| self.read_any(line))
    }

    /// Most frames are updates that differ only in two values, and comparing the rest is quicker than
    /// scanning it. This reads what [`Self::read_any`] would, or leaves the line to it.
    #[inline(always)]
    fn read_usual_update(&mut self, line: &'a str) -> Result<(), Flaw> {
        *self = Self { line, method: Some("session/update".into()), ..Self::default() };
        self.items = Scanner::whole(
            line,
            #[inline(always)]
            |line| {
                line.exactly(UPDATE_HEAD)?;
                line.count(2, 5);
                self.session = Some(line.text()?);
                line.exactly(r#","update":"#)?;
                scan_update(line, &mut self.update)?;
                line.exactly("}}")
            },
        )?;
        Ok(())
    }

    #[inline(never)]
    fn read_any(&mut self, line: &'a str) -> Result<(), Flaw> {
        *self = Self { line, ..Self::default() };
        let names = ["jsonrpc", "method", "params", "id", "result", "error"];
        let member = |value: &mut Scanner<'a>, name| {
            match name {
                "method" => self.method = Some(value.text()?),
                "params" => self.scan_params(value)?,
                "id" => self.id_as_written = Some(value.raw()?),
                "result" => self.result = Some(value.raw()?),
                "error" => self.error = Some(value.raw()?).filter(|&error| error != "null"),
                _ => value.skip()?,
            }
            Ok(())
        };
        self.items = Scanner::whole(line, |line| line.members(names, member))?;
        Ok(())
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
        let (mut usual, mut any) = <(Members<'_>, Members<'_>)>::default();
        let Ok(()) = usual.read_usual_update(line) else { return false };
        any.read_any(line).unwrap();
        assert_eq!(any, usual);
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
            assert!(
                Members::default()
                    .read(format!(r#"{HEAD},"update":{{}}{end}"#).as_bytes())
                    .is_err()
            );
        }
        let nested = |n| format!(r#"{HEAD},"update":{}{}}}}}"#, "[".repeat(n), "]".repeat(n));
        assert!(is_read_alike(&nested(125)));
        assert!(Members::default().read(nested(126).as_bytes()).is_err());
    }
}
