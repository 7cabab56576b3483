//! One frame, read in one pass and without a copy.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::exact::Text;
use super::scan::{Flaw, Scanner};
use super::{Exact, Id, Refusal, reads_as};

/// The most members and list items in a frame that we look further into. As a tree, each can take
/// a hundred times its bytes.
const MAX_ITEMS: usize = 100_000;
/// It opens two objects. With `update`, they have five members.
const UPDATE_HEAD: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;

/// A request, a notification or a reply.
#[derive(Default)]
pub(crate) struct Frame<'a> {
    pub(crate) line: &'a str,
    pub(crate) id: Option<Id>,
    /// `None` in a reply.
    pub(crate) method: Option<Cow<'a, str>>,
    /// `params.sessionId`.
    pub(crate) session: Option<Cow<'a, str>>,
    /// `params.update.sessionUpdate`.
    pub(crate) update: Option<Cow<'a, str>>,
    /// As JSON, like `error`. A reply has one of the two.
    pub(crate) result: Option<&'a str>,
    pub(crate) error: Option<&'a str>,
    items: usize,
}

/// A line that is not passed on.
#[derive(Debug)]
pub(crate) enum Unreadable {
    /// No JSON-RPC message at all.
    Noise(Refusal),
    /// Its sender waits for an answer under this id.
    Request(Id, Refusal),
    Notification(Refusal),
    /// The other side waits for an answer under this id.
    Reply(Id, Refusal),
}

impl<'a> Frame<'a> {
    /// Reads a line that has lost its line feed.
    pub(crate) fn read(line: &'a [u8]) -> Result<Self, Unreadable> {
        let not_text = |_| Unreadable::of(&String::from_utf8_lossy(line), "it is not UTF-8");
        let text = simdutf8::basic::from_utf8(line).map_err(not_text)?;
        match Self::usual_update(text) {
            Some(frame) => Ok(frame),
            None => Self::judge(text).map_err(|why| Unreadable::of(text, &why)),
        }
    }

    /// Most frames are updates, spelt alike round their two values. To compare that spelling is
    /// quicker than to scan it. This gives what [`Self::judge`] would, or leaves the line to it.
    #[inline(always)]
    fn usual_update(line: &'a str) -> Option<Self> {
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
    fn judge(line: &'a str) -> Result<Self, Cow<'static, str>> {
        let (mut frame, mut id) = (Self { line, ..Self::default() }, None);
        let names = ["jsonrpc", "method", "params", "id", "result", "error"];
        let member = |value: &mut Scanner<'a>, name| {
            match name {
                "method" => frame.method = Some(value.text()?),
                "params" => frame.scan_params(value)?,
                "id" => id = Some(value.raw()?),
                "result" => frame.result = Some(value.raw()?),
                "error" => frame.error = Some(value.raw()?).filter(|&error| error != "null"),
                _ => value.skip()?,
            }
            Ok(())
        };
        frame.items = Scanner::whole(line, |line| line.members(names, member))
            .map_err(|flaw| flaw.to_string())?;

        let id = id.map(|id| Id::read(id).ok_or("its id is no short string or number"));
        frame.id = id.transpose()?;
        let answers = frame.result.is_some() || frame.error.is_some();
        if frame.method.is_some() == answers || (answers && frame.id.is_none()) {
            return Err("it needs either a method, or an id with a result or an error".into());
        } else if frame.error.is_some() && frame.result.take().is_some_and(|json| json != "null") {
            return Err("it has both a result and an error".into());
        }
        Ok(frame)
    }

    #[inline(never)]
    fn scan_params(&mut self, params: &mut Scanner<'a>) -> Result<(), Flaw> {
        params.members(["sessionId", "update"], |value, name| match name {
            "sessionId" => value.text_or_null().map(|id| self.session = id),
            _ => scan_update(value, &mut self.update),
        })
    }

    /// Reads a part of the frame again.
    fn reread<T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, Refusal> {
        if self.items > MAX_ITEMS {
            let why =
                format!("ringclaw-proxy reads no message of over {MAX_ITEMS} values: send less");
            return Err(Refusal::params(why));
        }
        Ok(serde_json::from_str(json)?)
    }

    /// Reads more of the params than the first pass did.
    pub(crate) fn params<T: Deserialize<'a> + Default>(&self) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        #[serde(bound = "T: Deserialize<'de> + Default")]
        struct Whole<T> {
            #[serde(default)]
            params: Exact<T>,
        }
        Ok(self.reread::<Whole<T>>(self.line)?.params.0)
    }

    /// The result of a reply, or its error.
    pub(crate) fn outcome<T: Deserialize<'a> + Default>(&self) -> Result<T, Refusal> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Error {
            code: i32,
            message: String,
        }
        if let Some(error) = self.error {
            let Exact(Error { code, message }) = self.reread(error)?;
            return Err(Refusal { code, message });
        }
        Ok(self.reread::<Exact<T>>(self.result.unwrap_or("null"))?.0)
    }

    /// This frame with its params or its result changed, and its other members as they were.
    pub(crate) fn edit(
        &self,
        change: impl FnOnce(&mut Map<String, Value>) -> Result<(), Refusal>,
    ) -> Result<String, Refusal> {
        let name = if self.method.is_some() { "params" } else { "result" };
        let mut members: BTreeMap<String, &RawValue> = self.reread(self.line)?;
        let old = members.get(name).map_or("null", |old| old.get());
        let mut object = serde_json::from_str::<Option<_>>(old)?.unwrap_or_default();
        change(&mut object)?;
        let new = to_raw_value(&object)?;
        members.insert(name.into(), &new);
        Ok(serde_json::to_string(&members)?)
    }

    /// The same for a change that cannot fail. An error has nothing to change, and stays as it is.
    pub(crate) fn edit_unless_error(
        &self,
        change: impl FnOnce(&mut Map<String, Value>),
    ) -> Result<Cow<'a, str>, Refusal> {
        if self.error.is_some() {
            return Ok(self.line.into());
        }
        let edited = self.edit(|members| {
            change(members);
            Ok(())
        });
        edited.map(Into::into)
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

impl Unreadable {
    /// Works out who is left waiting by a line that was refused.
    fn of(line: &str, why: &str) -> Self {
        if let Err(error) = serde_json::from_str::<IgnoredAny>(line) {
            return Self::Noise(Refusal::not_json(format!("not JSON: {error}")));
        }
        let refusal = |why| Refusal::invalid(format!("ringclaw-proxy refused a message: {why}"));
        if line.trim_ascii_start().starts_with('[') {
            return Self::Request(Id::null(), refusal("ACP v1 has no batches; send one a line"));
        }
        let outline = serde_json::Deserializer::from_str(line).deserialize_map(Outline::default());
        match outline.unwrap_or_default() {
            Outline { calls: true, id: Some(id), .. } => Self::Request(id, refusal(why)),
            Outline { calls: true, id: None, .. } => Self::Notification(refusal(why)),
            Outline { answers: true, id: Some(id), .. } => Self::Reply(id, refusal(why)),
            _ => Self::Noise(refusal(why)),
        }
    }
}

/// What a refused object meant to be, read as loosely as any parser would.
#[derive(Default)]
struct Outline {
    id: Option<Id>,
    calls: bool,
    answers: bool,
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Text(key)) = map.next_key()? {
            self.calls |= reads_as(&key, "method");
            self.answers |= reads_as(&key, "result") || reads_as(&key, "error");
            if key == "id" || (self.id.is_none() && reads_as(&key, "id")) {
                self.id =
                    Some(Id::read(map.next_value::<&RawValue>()?.get()).unwrap_or_else(Id::null));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s""#;

    /// Says whether the line is a usual update.
    fn is_read_alike(line: &str) -> bool {
        let Some(usual) = Frame::usual_update(line) else { return false };
        let parts = |Frame { line, id, method, session, update, result, error, items }| {
            format!("{:?}", (line, id, method, session, update, result, error, items))
        };
        assert_eq!(Frame::judge(line).map(parts), Ok(parts(usual)));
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
            assert!(Frame::read(format!(r#"{HEAD},"update":{{}}{end}"#).as_bytes()).is_err());
        }
        let nested = |n| format!(r#"{HEAD},"update":{}{}}}}}"#, "[".repeat(n), "]".repeat(n));
        assert!(is_read_alike(&nested(125)));
        assert!(Frame::read(nested(126).as_bytes()).is_err());
    }
}
