//! How a request is shown, and how the answer to a question is read. It does no I/O.

use ringclaw_proxy::Ask;
use serde_json::Value;

use crate::acp::{Call, Question};
use crate::words::code;

/// The longest request that is shown, in bytes.
pub(super) const MAX_SHOWN: usize = 32 << 10;

/// A request as it is posted, without its number.
pub(super) struct Shown {
    heading: &'static str,
    block: String,
    /// The kind of answer that a question takes.
    takes: Option<&'static str>,
}

impl Shown {
    /// Returns `None` if the call cannot be shown whole.
    pub(super) fn call(call: &Call) -> Option<Self> {
        let heading = match call.kind.as_str() {
            _ if call.level == Ask::Plans => "Go ahead with this plan?",
            "execute" => "Run this command?",
            "read" => "Read this?",
            "edit" => "Change this file?",
            _ => "Allow this?",
        };
        Some(Self { heading, block: inert(call.detail.as_deref()?)?, takes: None })
    }

    pub(super) fn question(question: &Question) -> Option<Self> {
        let options = (1..).zip(&question.options).map(|(at, (_, text))| format!("\n{at}. {text}"));
        let block = inert(&(question.text.clone() + &options.collect::<String>()))?;
        Some(Self { heading: "The agent has a question.", block, takes: Some(takes(question)) })
    }

    pub(super) fn text(&self, number: u64, needs_number: bool) -> String {
        let n = if needs_number { format!(" {number}") } else { String::new() };
        let how = match self.takes {
            Some(takes) if needs_number => format!("Send /answer{n} and {takes}, or /no{n}."),
            Some(takes) => format!("Answer with {takes}, or /no."),
            None => format!("/yes{n}, /no{n} [reason], or /yes{n} all for the rest of this turn."),
        };
        format!("Request {number}: {}\n{}\n{how}", self.heading, self.block)
    }
}

/// Wraps the text in a code block that it cannot close, with invisible characters shown.
fn inert(text: &str) -> Option<String> {
    (text.len() <= MAX_SHOWN).then(|| code::visible_block("", text))
}

pub(super) fn takes(question: &Question) -> &'static str {
    match (question.kind.as_str(), question.options.is_empty(), question.other.is_some()) {
        ("integer", true, _) => "a whole number",
        ("number", true, _) => "a number",
        (_, true, _) => "your own words",
        ("array", _, true) => "one or more numbers or your own words",
        ("array", _, false) => "one or more of the numbers",
        (_, _, true) => "a number or your own words",
        (_, _, false) => "one of the numbers",
    }
}

/// The field that `text` fills, and its value.
pub(super) fn fill(question: &Question, text: &str) -> Option<(String, Value)> {
    let Question { key, kind, options, other, .. } = question;
    let (text, bare) = (text.trim(), text.trim().trim_end_matches('.'));
    let pick = |word: &str| {
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let by_number = word.parse::<usize>().ok().and_then(|at| options.get(at.checked_sub(1)?));
        let by_name =
            || options.iter().find(|(it, shown)| it.as_str().is_some_and(is) || is(shown));
        by_number.or_else(by_name).map(|(value, _)| value.clone())
    };
    let value = match kind.as_str() {
        _ if bare.is_empty() => return None,
        "array" => {
            let words = bare.split([',', ' ']).filter(|word| !word.is_empty());
            pick(bare).map(|one| vec![one]).or_else(|| words.map(pick).collect()).map(Value::Array)
        }
        _ if !options.is_empty() => pick(bare),
        "integer" => bare.parse::<i64>().ok().map(Value::from),
        "number" => bare.parse().ok().map(Value::Number),
        _ => Some(text.into()),
    };
    value.map(|value| (key.clone(), value)).or_else(|| Some((other.clone()?, text.into())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_is_shown_whole_and_cannot_leave_its_block() {
        let shown = inert("echo \"a\\b\"\n````\n[x](y)\r\u{202e}\u{1b}").unwrap();
        let block = "`````\necho \"a\\b\"\n````\n[x](y)\\r\\u{202e}\\u{1b}\n`````";
        assert_eq!(shown, format!("{block}\n{}", code::SPELLED));
        assert_eq!(inert(&"a".repeat(MAX_SHOWN + 1)), None);
    }

    #[test]
    fn a_question_takes_a_number_a_name_or_other_words() {
        let options = ["Red", "Blue"].map(|name| (json!(name), name.to_owned())).to_vec();
        let mut question = Question { key: "q".into(), options, ..Question::default() };
        for typed in ["2", " 2. ", "blue"] {
            assert_eq!(fill(&question, typed), Some(("q".into(), json!("Blue"))));
        }
        assert_eq!(["0", "3", "green"].map(|typed| fill(&question, typed)), [None, None, None]);
        (question.kind, question.other) = ("array".into(), Some("own".into()));
        assert_eq!(fill(&question, "2, 1"), Some(("q".into(), json!(["Blue", "Red"]))));
        assert_eq!(fill(&question, "1 green"), Some(("own".into(), json!("1 green"))));
    }
}
