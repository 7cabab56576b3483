//! Reading a request for a summary, after `/summarize` or in plain words.

use super::period::Period;

/// The longest request, in bytes.
const MAX_LENGTH: usize = 400;
const HERE: [&str; 12] = [
    "this chat",
    "this group",
    "this team",
    "this channel",
    "the chat",
    "here",
    "这个群",
    "本群",
    "这个聊天",
    "当前",
    "这里",
    "群",
];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) target: Target,
    pub(crate) period: Period,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Here,
    Chat(String),
    Person(String),
}

impl Scope {
    pub(crate) const USAGE: &str =
        "/summarize [CHAT | my chat with PERSON] [today | yesterday | since Monday | last 2h]";

    /// Reads the arguments of `/summarize`.
    pub(crate) fn read(text: &str) -> Option<Self> {
        let text = tidy(text)?;
        let (subject, period) = split_period(&text);
        let target = english_target(subject).unwrap_or_else(|| match subject {
            "" => Target::Here,
            person if person.starts_with("![:person]") => Target::Person(name(person)),
            chat => Target::Chat(name(chat)),
        });
        Some(Self { target, period })
    }

    /// Reads a request in plain words, but only if it clearly names a chat: "summarize main.rs" is
    /// for the agent.
    pub(crate) fn overhear(text: &str) -> Option<Self> {
        let text = tidy(text)?;
        let text = text.trim_start_matches("please ").trim_end_matches(" please");
        let text = text.trim_start_matches('请').trim_start_matches("帮我");
        if let Some(rest) = text.strip_prefix("总结") {
            return chinese(rest.trim_start_matches("一下").trim());
        }
        let rest = text.strip_prefix("summarize ").or(text.strip_prefix("summarise "))?;
        let (subject, period) = split_period(rest.trim_end_matches(','));
        Some(Self { target: english_target(subject)?, period })
    }
}

fn tidy(text: &str) -> Option<String> {
    (text.len() <= MAX_LENGTH).then(|| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        text.trim_end_matches(['.', '!', '?', '。', '！', '？']).into()
    })
}

/// Takes off the longest ending that is a period.
fn split_period(text: &str) -> (&str, Period) {
    let starts = [0].into_iter().chain(text.match_indices(' ').map(|(at, _)| at + 1));
    let mut splits = starts.filter_map(|at| text.split_at_checked(at));
    let period = |text| Period::read(text).or_else(|| Period::read_chinese(text));
    let found =
        splits.find_map(|(head, tail)| Some((head.trim_end_matches([' ', ',']), period(tail)?)));
    found.unwrap_or((text, Period::Today))
}

fn english_target(subject: &str) -> Option<Target> {
    let with =
        ["my chat with ", "my conversation with ", "my messages with ", "chat with ", "with "];
    if HERE.contains(&subject) {
        Some(Target::Here)
    } else if let Some(person) = with.iter().find_map(|words| subject.strip_prefix(words)) {
        // "With examples" names nobody.
        let named = !subject.starts_with("with ") || person.starts_with("![:person]");
        named.then(|| Target::Person(name(person)))
    } else if subject.starts_with("![:team]") {
        Some(Target::Chat(name(subject)))
    } else {
        Some(Target::Chat(name(subject.strip_prefix("the ")?.strip_suffix(" chat")?)))
    }
}

/// The period may stand before the chat or after it.
fn chinese(text: &str) -> Option<Scope> {
    let nouns = ["聊天记录", "聊天内容", "群聊", "聊天", "消息", "对话"];
    let bare = nouns.iter().find_map(|noun| text.strip_suffix(noun));
    let subject = particles(bare.unwrap_or(text));
    let cuts = || (0..=subject.len()).filter_map(|at| subject.split_at_checked(at));
    let orders = cuts().chain(cuts().map(|(head, tail)| (tail, head)));
    let mut dated = orders.filter_map(|(rest, period)| Some((rest, Period::read_chinese(period)?)));
    let (subject, period) = dated.next().unwrap_or((subject, Period::Today));
    let subject = particles(subject);
    let with = subject.trim_start_matches('我').strip_prefix(['和', '与', '跟']);
    let target = match with {
        _ if HERE.contains(&subject) => Target::Here,
        _ if bare.is_none() => return None,
        _ if ["", "这个"].contains(&subject) => Target::Here,
        Some(person) => Target::Person(name(person)),
        None => Target::Chat(name(subject)),
    };
    Some(Scope { target, period })
}

fn particles(text: &str) -> &str {
    text.trim_matches(['的', ' '])
}

/// Removes quotes from a name, and restores the capital letter that a mention needs.
fn name(text: &str) -> String {
    let text = text.trim_matches(['"', '“', '”', ' ']);
    text.replace("![:person]", "![:Person]").replace("![:team]", "![:Team]")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(target: Target, period: &str) -> Option<Scope> {
        Some(Scope { target, period: Period::read(period).unwrap() })
    }

    #[test]
    fn plain_words_count_only_when_they_name_a_chat() {
        let (ann, design) = (|| Target::Person("ann".into()), || Target::Chat("design".into()));
        let cases = [
            ("Summarize\u{a0}this chat.", request(Target::Here, "today")),
            ("Please summarise my chat with Ann since Monday", request(ann(), "since monday")),
            ("summarize the “Design” chat, last 2h", request(design(), "last 2h")),
            ("总结一下今天的聊天", request(Target::Here, "today")),
            ("总结本群最近两个小时的消息。", request(Target::Here, "last 2h")),
            ("请总结昨天我和 Ann 的聊天记录", request(ann(), "yesterday")),
            ("总结 Design 周一以来的消息", request(design(), "since monday")),
            ("summarize main.rs", None),
            ("summarize with examples", None),
            ("summarize this chat library's README", None),
            ("总结一下这个文件", None),
        ];
        for (typed, meant) in cases {
            assert_eq!(Scope::overhear(typed), meant, "{typed}");
        }
    }

    #[test]
    fn the_command_takes_any_name() {
        assert_eq!(Scope::read(""), request(Target::Here, "today"));
        assert_eq!(Scope::read("2h"), request(Target::Here, "last 2h"));
        let named = request(Target::Chat("big launch".into()), "yesterday");
        assert_eq!(Scope::read("“Big Launch” Yesterday."), named);
        assert_eq!(Scope::read("5500001"), request(Target::Chat("5500001".into()), "today"));
    }
}
