//! A pull request's title and body, which the agent writes.

use ring::digest::{SHA256, digest};

/// In characters. Each is below what any forge takes, and the body fits in a challenge's post.
const MAX_TITLE: usize = 200;
const MAX_BODY: usize = 6000;
/// An invisible space. A forge or a bot does not obey a word that it splits.
const BREAK: char = '\u{200b}';
/// How the lines begin that a forge or a well-known bot obeys.
const SIGNS: [char; 5] = ['/', '!', '.', '\\', '$'];
const WORDS: [&str; 8] = ["bors", "r?", "r=", "r+", "jenkins", "retest", "ok to test", "test this"];

pub(crate) struct Description {
    pub(crate) title: String,
    pub(crate) body: String,
}

impl Description {
    pub(crate) fn request(base: &str, template: Option<&str>) -> String {
        let template = template.map(|text| {
            let text = String::from_iter(text.chars().take(MAX_BODY));
            format!(
                "\nFill in the repository's template, which follows:\n{}",
                super::feedback::quoted(&text)
            )
        });
        format!(
            "[RingClaw: the user is opening a pull request from your branch into {base}. Change nothing. \
             Describe the whole change for a reviewer: put a one-line title in a title tag, as in HTML, and \
             a short Markdown body in a body tag.{}]",
            template.unwrap_or_default()
        )
    }

    /// Without tags, the reply's first line is the title. `None` if it has no words.
    pub(crate) fn read(reply: &str) -> Option<Self> {
        let reply = reply.replace("\r\n", "\n").replace(['\r', '\u{2028}', '\u{2029}'], "\n");
        let own = reply.lines().filter(|line| !line.starts_with("RingClaw: "));
        let reply = Vec::from_iter(own).join("\n");
        let (title, body) =
            match reply.split_once("<title>").and_then(|it| it.1.split_once("</title>")) {
                Some((title, rest)) => {
                    let body = rest.split_once("<body>").map_or(rest, |it| it.1);
                    (title, body.rsplit_once("</body>").map_or(body, |it| it.0))
                }
                None => reply.trim().split_once('\n').unwrap_or((&reply, "")),
            };
        let title = Vec::from_iter(title.split_whitespace()).join(" ");
        let title = title.trim_start_matches(['#', ' ']).trim_start_matches("Title: ");
        let [title, body] = [(title, MAX_TITLE), (body.trim(), MAX_BODY)]
            .map(|(text, most)| inert(&String::from_iter(text.chars().take(most))));
        (!title.is_empty()).then_some(Self { title, body })
    }

    /// Tells whether someone has edited it on the forge, which may change its white space.
    pub(crate) fn digest(&self) -> String {
        let words = String::from_iter(
            [&self.title, &self.body].into_iter().flat_map(|it| it.split_whitespace()),
        );
        crate::hex(digest(&SHA256, words.as_bytes()).as_ref().iter().take(8))
    }

    /// As a reader of the forge sees it.
    pub(crate) fn shown(&self) -> String {
        format!("{}\n\n{}", self.title, self.body).trim_end().replace(BREAK, "")
    }
}

/// Code is not spared, since a bot reads the raw text.
fn inert(text: &str) -> String {
    let line = |line: &str| {
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let mut letters = rest.chars();
        let first = letters.next().unwrap_or_default();
        let is_order = (SIGNS.contains(&first)
            && letters.as_str().starts_with(char::is_alphabetic))
            || WORDS.iter().any(|word| rest.to_lowercase().starts_with(word));
        match is_order {
            true => format!("{indent}{BREAK}{first}{BREAK}{}", letters.as_str()),
            false => line.into(),
        }
    };
    let text = Vec::from_iter(text.lines().map(line)).join("\n");
    let signs = ["@", "&#", "&commat", " /"];
    signs.iter().fold(text, |text, sign| text.replace(sign, &format!("{sign}{BREAK}")))
}

#[test]
fn no_line_of_an_agents_is_an_order_or_a_mention() {
    let body =
        "/merge\r  /assign @all\n```\n@dependabot merge\n```\nbors r+\n!build\n&#64;team\n![a](b)";
    let read =
        Description::read(&format!("Let me look.\n<title>Fix\n@me</title><body>{body}</body>"))
            .unwrap();
    assert_eq!(read.shown(), format!("Fix @me\n\n{}", body.replace('\r', "\n")));
    let sent = format!("{}\n{}", read.title, read.body);
    for order in ["/merge", "/assign", "@all", "@me", "@dependabot", "bors", "!build", "&#64"] {
        assert!(!sent.contains(order), "{order} in {sent}");
    }
    assert!(sent.lines().all(|line| !line.trim().starts_with('/')) && sent.ends_with("\n![a](b)"));
    assert_eq!(
        Description::read("RingClaw: a notice\n\n# Fix\n\nIt").unwrap().shown(),
        "Fix\n\nIt"
    );
}
