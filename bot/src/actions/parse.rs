//! Takes the action blocks out of a reply.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::channels::{Action, Item, label};

const TYPES: [&str; 5] = ["MESSAGE", "NOTE", "TASK", "EVENT", "FILE"];
const MAX_ACTIONS: usize = 10;
/// The longest value, in UTF-16 units: the strictest reading of a chat service's limit on a title.
const MAX_VALUE: usize = 250;
const MAX_BODY: usize = 64 << 10;
const QUOTES: [char; 3] = ['"', '“', '”'];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parsed {
    /// The reply without its actions. A malformed block stays in it.
    pub text: String,
    pub actions: Vec<Action>,
    /// Why each malformed block was not taken.
    pub faults: Vec<String>,
}

/// What is wrong with a block. Each message follows the words `ACTION:TYPE`.
#[derive(Debug, thiserror::Error)]
enum Malformed {
    #[error("is not one of {}", TYPES.join(", "))]
    Type,
    #[error("is over {} KiB", MAX_BODY >> 10)]
    Long,
    #[error("has no text")]
    Empty,
    #[error("has text that is no key=value")]
    Stray,
    #[error("needs {0}=")]
    Missing(&'static str),
    #[error("takes no {}=; put a value that holds = in quotes", label(.0))]
    Unknown(String),
    #[error("needs 1 to {MAX_VALUE} characters after {}=", label(.0))]
    Length(String),
    #[error("has {}= twice", label(.0))]
    Twice(String),
    #[error("needs times such as 2030-01-31T14:00, with an offset where the clocks change")]
    Time,
    #[error("ends before it starts")]
    Backwards,
    #[error("takes no chatid=, since a file goes only to this chat")]
    Elsewhere,
}

/// A time with no offset is in `zone`.
pub fn parse(reply: &str, zone: &TimeZone) -> Parsed {
    let (mut parsed, mut fence) = (Parsed::default(), Fence::default());
    // The lines since the last one that opened or closed a block.
    let (mut lines, mut header) = (String::new(), None);
    for line in reply.split_inclusive('\n') {
        let quoted = fence.holds(line);
        if let Some(next) = line.strip_prefix("ACTION:").filter(|_| !quoted) {
            parsed.keep(&std::mem::take(&mut lines), header.replace(next));
        }
        if !quoted
            && line.trim_end().eq_ignore_ascii_case("END_ACTION")
            && let Some(header) = header.take()
        {
            let block = std::mem::take(&mut lines);
            match read(header, block.split_once('\n').unwrap_or_default().1, zone) {
                Ok(action) => parsed.actions.push(action),
                Err(fault) => {
                    parsed.text.extend([&block, line]);
                    parsed.faults.push(format!("ACTION:{} {fault}", label(kind(header).0)));
                }
            }
        } else {
            lines.push_str(line);
        }
    }
    parsed.keep(&lines, header);
    if parsed.actions.len() + parsed.faults.len() > MAX_ACTIONS {
        let faults = vec![format!("a reply holds at most {MAX_ACTIONS} actions")];
        return Parsed { text: reply.into(), actions: Vec::new(), faults };
    }
    parsed
}

impl Parsed {
    /// Keeps these lines as reply text. A line such as `ACTION: call back` is prose if it has no
    /// end and no known type.
    fn keep(&mut self, lines: &str, unended: Option<&str>) {
        self.text.push_str(lines);
        let kind = unended.map(|header| kind(header).0.to_uppercase());
        let kind = kind.filter(|kind| TYPES.contains(&kind.as_str()));
        self.faults.extend(kind.map(|kind| format!("ACTION:{kind} has no END_ACTION")));
    }
}

/// The open code fence: its indent and its mark. A Markdown parser would also close one at the end
/// of a list item, and let out what its author meant to quote.
#[derive(Default)]
struct Fence<'a>(Option<(usize, &'a str)>);

impl<'a> Fence<'a> {
    /// Takes each line in turn, and says whether it is code.
    fn holds(&mut self, line: &'a str) -> bool {
        if let Some((indent, mark)) = self.0 {
            // Close the fence only where Markdown would also close it, inside a list or not.
            let bare = line.trim_start_matches(' ');
            let (spaces, bare) = (line.len() - bare.len(), bare.trim_ascii_end());
            let near = spaces == indent || spaces.max(indent) < 4;
            if near && bare.starts_with(mark) && bare.chars().all(|c| mark.contains(c)) {
                self.0 = None;
            }
            return true;
        }
        let bullet = |c: char| c.is_whitespace() || c.is_ascii_digit() || "-+*.)".contains(c);
        let rest = line.trim_start_matches(bullet);
        self.0 = ['`', '~'].into_iter().find_map(|sign| {
            let info = rest.trim_start_matches(sign);
            let mark = rest.strip_suffix(info)?;
            let inline = sign == '`' && info.contains(sign);
            (mark.len() >= 3 && !inline).then_some((line.len() - rest.len(), mark))
        });
        self.0.is_some()
    }
}

/// Splits a header into its first word and the rest.
fn kind(header: &str) -> (&str, &str) {
    let header = header.trim();
    header.split_once(char::is_whitespace).unwrap_or((header, ""))
}

fn read(header: &str, body: &str, zone: &TimeZone) -> Result<Action, Malformed> {
    let (kind, rest) = kind(header);
    let (mut fields, body) = (fields(rest)?, body.replace("\r\n", "\n"));
    let body = body.trim_start_matches('\n').trim_end().to_owned();
    let mut need = |key| fields.remove(key).ok_or(Malformed::Missing(key));
    let item = match kind.to_uppercase().as_str() {
        _ if body.len() > MAX_BODY => return Err(Malformed::Long),
        "MESSAGE" if body.is_empty() => return Err(Malformed::Empty),
        "MESSAGE" => Item::Message,
        "FILE" => Item::File { path: need("path")? },
        "NOTE" => Item::Note { title: need("title")? },
        "TASK" => Item::Task { subject: need("subject")?, assignee: need("assignee").ok() },
        "EVENT" => match (time(&need("start")?, zone)?, time(&need("end")?, zone)?) {
            (start, end) if end < start => return Err(Malformed::Backwards),
            (start, end) => Item::Event { title: need("title")?, start, end },
        },
        _ => return Err(Malformed::Type),
    };
    let chat = fields.remove("chatid");
    if chat.is_some() && matches!(item, Item::File { .. }) {
        return Err(Malformed::Elsewhere);
    }
    // Read as part of a title, a misspelt `chatid` would send the action to the wrong chat.
    match fields.keys().next() {
        Some(key) => Err(Malformed::Unknown(key.clone())),
        None => Ok(Action { chat, item, body }),
    }
}

/// A value runs to its closing quote, or else to the next `key=`.
fn fields(mut rest: &str) -> Result<BTreeMap<String, String>, Malformed> {
    let mut fields = BTreeMap::new();
    while !rest.trim().is_empty() {
        let (key, after) = key(rest.trim_start()).ok_or(Malformed::Stray)?;
        let quoted = after.strip_prefix(QUOTES).and_then(|inner| inner.split_once(QUOTES));
        let whole = |(_, next): &(_, &str)| next.trim().is_empty() || starts_field(next);
        let (value, next) = quoted.filter(whole).unwrap_or_else(|| {
            let spaces = after.match_indices(char::is_whitespace);
            let mut ends = spaces.map(|(at, space)| after.split_at(at + space.len()));
            ends.find(|(_, next)| self::key(next).is_some()).unwrap_or((after, ""))
        });
        let (value, key) = (value.trim(), key.to_lowercase());
        if !(1..=MAX_VALUE).contains(&value.encode_utf16().count()) {
            return Err(Malformed::Length(key));
        } else if fields.insert(key.clone(), value.into()).is_some() {
            return Err(Malformed::Twice(key));
        }
        rest = next;
    }
    Ok(fields)
}

fn starts_field(text: &str) -> bool {
    key(text.trim_start()).is_some()
}

/// The `key` of a leading `key=`, and what follows.
fn key(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
    let key = text.strip_suffix(rest).filter(|key| !key.is_empty())?;
    // Read as part of a title, `chatid = 5` would send the action to the wrong chat.
    let aims = ["chatid", "assignee"].contains(&key.to_lowercase().as_str());
    Some((key, if aims { rest.trim_start() } else { rest }.strip_prefix('=')?))
}

fn time(text: &str, zone: &TimeZone) -> Result<Timestamp, Malformed> {
    let local = |_| zone.to_ambiguous_timestamp(text.parse::<DateTime>()?).unambiguous();
    text.parse().or_else(local).map_err(|_: jiff::Error| Malformed::Time)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BLOCK: &str = "ACTION:MESSAGE\nhi\nEND_ACTION\n";

    fn parse(reply: &str) -> Parsed {
        super::parse(reply, &TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap())
    }

    #[test]
    fn only_what_closes_a_fence_in_markdown_closes_ours() {
        for (open, close, runs) in
            [("", "\t", 0), ("", "\u{a0}", 0), ("   ", "      ", 0), ("", "   ", 1)]
        {
            assert_eq!(
                parse(&format!("{open}```\n{close}```\n{BLOCK}")).actions.len(),
                runs,
                "{close:?}"
            );
        }
    }

    #[test]
    fn a_spaced_target_is_a_target_and_an_indented_end_is_text() {
        let parsed = parse("ACTION:NOTE title=a = b chatid = 5\n  END_ACTION\nEND_ACTION");
        let item = Item::Note { title: "a = b".into() };
        assert_eq!(
            parsed.actions,
            [Action { chat: Some("5".into()), item, body: "  END_ACTION".into() }]
        );
    }

    #[test]
    fn a_block_is_read_however_it_is_spaced_and_quoted() {
        let reply =
            "a\r\nACTION: task  Subject=“x=1 to=2”\u{a0}chatid=Big team\r\nb\r\nEND_ACTION \r\nc";
        let item = Item::Task { subject: "x=1 to=2".into(), assignee: None };
        let actions = vec![Action { chat: Some("Big team".into()), item, body: "b".into() }];
        assert_eq!(parse(reply), Parsed { text: "a\r\nc".into(), actions, faults: vec![] });
        let event = "ACTION:EVENT title=T start=2030-07-01 09:00 end=2030-07-01T14:00Z\nEND_ACTION";
        let text = parse(event).actions[0].text();
        assert_eq!(text, "2030-07-01T13:00:00Z to 2030-07-01T14:00:00Z: T");
    }

    #[test]
    fn a_malformed_block_is_reported_and_kept_and_the_next_is_read() {
        for (header, fault) in [
            ("NOTE", "needs title="),
            ("NOTE title=a chat_id=1", "takes no chat_id="),
            ("NOTE title=a title=b", "has title= twice"),
            ("MESSAGE chatid=", "1 to 250"),
            ("MESSAGE to Design", "no key=value"),
            ("CARD", "is not one of"),
            ("EVENT title=a start=2030-01-02 end=2030-01-01", "ends before"),
            ("EVENT title=a start=2030-03-10T02:30 end=2031-01-01", "needs times"),
        ] {
            let block = format!("ACTION:{header}\nb\nEND_ACTION\n");
            let parsed = parse(&format!("{block}{BLOCK}"));
            assert!(parsed.faults[0].contains(fault), "{parsed:?}");
            assert_eq!((parsed.text, parsed.actions.len()), (block, 1));
        }
        let parsed = parse(&format!("ACTION:NOTE title=a\nACTION: call back\n{BLOCK}"));
        assert_eq!(parsed.faults, ["ACTION:NOTE has no END_ACTION"]);
        assert_eq!(parse(&BLOCK.repeat(MAX_ACTIONS)).actions.len(), MAX_ACTIONS);
        assert_eq!(parse(&BLOCK.repeat(MAX_ACTIONS + 1)).actions, []);
    }

    #[test]
    fn only_a_block_outside_every_fence_counts() {
        for before in ["```\n", "1. ~~~ sh\n", "````\n```\n", "```\n~~~\n", "> ", "    "] {
            assert_eq!(parse(&format!("{before}{BLOCK}")).actions, [], "{before}");
        }
        for before in ["```\n```\n", "- ~~~\n  ~~~~\n", "```a```\n"] {
            assert_eq!(parse(&format!("{before}{BLOCK}")).actions.len(), 1, "{before}");
        }
        assert_eq!(parse(crate::actions::BRIEFING).actions, []);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_reply_loses_text_and_none_acts_from_a_fence(
            reply in "(\nACTION:MESSAGE\n|\nACTION: ?(NOTE|TASK|EVENT|X) |\nEND_ACTION\n|title=|chatid=|[\"“” \r\n=]|\n```\n|总){0,20}",
        ) {
            let Parsed { text, actions, .. } = parse(&reply);
            let kept: String = actions.iter().flat_map(|a| [a.text(), a.chat.clone().unwrap_or_default()]).collect();
            prop_assert_eq!((kept + &text).matches('总').count(), reply.matches('总').count());
            prop_assert!(!actions.is_empty() || text == reply);
            let fenced = format!("~~~\n{reply}\n~~~");
            prop_assert_eq!(parse(&fenced), Parsed { text: fenced.clone(), ..Parsed::default() });
        }

        #[test]
        fn a_written_note_is_read_back(title in "[a-z总]([a-z总 ]{0,20}[a-z])?", body in "[a-z](\n?[a-z= ]){0,20}z") {
            let parsed = parse(&format!("a\nACTION:NOTE title={title} chatid=1\n{body}\nEND_ACTION\nb"));
            let actions = vec![Action { chat: Some("1".into()), item: Item::Note { title }, body }];
            prop_assert_eq!(parsed, Parsed { text: "a\nb".into(), actions, faults: vec![] });
        }
    }
}
