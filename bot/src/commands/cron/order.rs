//! Parses the arguments of `/cron`.

const QUOTES: [char; 8] = ['"', '“', '”', '„', '«', '»', '「', '」'];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Add { name: String, when: String, prompt: String },
    List,
    Run(String),
    Enable(String),
    Disable(String),
    Delete(String),
}

impl Order {
    pub(crate) const USAGE: &str = r#"/cron add "name" WHEN "prompt" | list | run NAME | enable NAME | disable NAME | delete NAME"#;

    pub(crate) fn read(text: &str) -> Option<Self> {
        let (verb, rest) = word(text);
        let name = || Some(tidy(rest.trim_end_matches('.'))).filter(|name| !name.is_empty());
        match verb.to_lowercase().trim_end_matches('.') {
            "" | "list" => Some(Self::List),
            "add" => add(rest),
            "run" => name().map(Self::Run),
            "enable" => name().map(Self::Enable),
            "disable" => name().map(Self::Disable),
            "delete" => name().map(Self::Delete),
            _ => None,
        }
    }
}

/// The prompt runs to the last quote, so that it may hold quotes of its own.
fn add(text: &str) -> Option<Order> {
    let (name, rest) = quoted(text).unwrap_or_else(|| word(text));
    let (when, prompt) = match quoted(rest) {
        Some((when, rest)) => (when, rest.trim_start().strip_prefix(QUOTES)?),
        None => rest.split_once(QUOTES)?,
    };
    let prompt = prompt.trim_end_matches(['.', '。']).strip_suffix(QUOTES)?.trim();
    let name = tidy(name.trim_end_matches('.'));
    let complete = !name.is_empty() && !prompt.is_empty();
    complete.then(|| Order::Add { name, when: tidy(when), prompt: prompt.into() })
}

fn word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix(QUOTES)?.split_once(QUOTES)
}

/// Makes the text one line, with single spaces and no quotes.
fn tidy(text: &str) -> String {
    text.replace(QUOTES, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_read_as_typed_on_a_phone() {
        for typed in [
            "add \"CI\" 0 9 * * 1-5 \"Say \"Hi\"\"",
            " Add\u{a0}“CI”  “0 9 * *\u{a0}1-5” “Say \"Hi\"”.\r\n",
            "ADD CI 0 9 * * 1-5 \"Say \"Hi\"\"",
        ] {
            let (name, when, prompt) = ("CI".into(), "0 9 * * 1-5".into(), "Say \"Hi\"".into());
            assert_eq!(Order::read(typed), Some(Order::Add { name, when, prompt }), "{typed}");
        }
        assert_eq!(Order::read("Delete “My job”."), Some(Order::Delete("My job".into())));
        for typed in
            ["add", "add a every:1h", "add a every:1h \"\"", "add a every:1h \"x", "delete"]
        {
            assert_eq!(Order::read(typed), None, "{typed}");
        }
    }
}
