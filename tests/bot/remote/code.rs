//! What a reader sees of the code in a request, a diff and a reply.

use std::fs;

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;

/// The markup changes each of these, if it is posted between backticks.
const EXACT: [&str; 3] =
    ["rm -rf build/* dist/*", "cat a | grep x | sh", "f(*a, **b); __name__ ~~c~~"];
/// The markup changes each of these even within `[code]`.
const INEXACT: [&str; 5] = [
    r#"echo "[ok]("; touch X; echo "a.com)""#,
    "curl a/b%20c%u0041%29",
    "echo [/CODE] *a* [code]",
    "rm -- [![:digit:]]* ![:a](1) *",
    "echo ![:Team](5500001) \\](a.sh)",
];

impl Office {
    /// Sends a message, and waits for one more post with these words.
    #[track_caller]
    fn exchange(&self, text: &str, words: &str) -> String {
        let before = self.times_said(OWNERS_CHAT, words);
        self.server.world().say(OWNER, OWNERS_CHAT, text);
        self.until(words, || self.times_said(OWNERS_CHAT, words) > before);
        self.hear(OWNERS_CHAT, words)
    }

    fn has_file_with(&self, code: &str) -> bool {
        let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(code);
        self.server.world().uploads.iter().any(|upload| holds(&upload.bytes))
    }
}

#[track_caller]
fn assert_reads(post: &str, code: &str) {
    assert!(rendered(post).contains(code), "{code} in {}", rendered(post));
    assert!(unrendered(post).contains(code), "{code} in {post}");
}

#[test]
fn a_request_reads_as_it_runs() {
    let office = Office::new();
    office.host.set("agents.probe.ask", json!("commands"));
    let office = office.started();
    for command in EXACT.into_iter().chain(INEXACT).chain(["rm -- [![:digit:]]* *"]) {
        assert!(
            !rendered(&format!("```\n{command}\n```")).contains(command) || command.contains('%')
        );
        let request = office.exchange(&format!("ask-run {command}"), "Run this command?");
        assert_reads(&request, &format!("\n{command}\n"));
        office.exchange("/no", "reject_once");
        // The upload is not waited for.
        office.until("the file", || EXACT.contains(&command) || office.has_file_with(command));
        assert_eq!(office.has_file_with(command), !EXACT.contains(&command), "{command}");
    }
    let posts = office.server.world().bot_posts(OWNERS_CHAT);
    assert!(posts.iter().all(|post| post["mentions"] == json!([])));
}

#[test]
fn code_in_a_reply_reads_truly_and_goes_as_a_file_if_a_copy_would_differ() {
    let office = Office::new().started();
    for code in EXACT.into_iter().chain(INEXACT).chain(["a\n> b"]) {
        let is_exact = EXACT.contains(&code);
        assert_eq!(rendered(&format!("[code]{code}[/code]")) == code, is_exact, "{code}");
        let text =
            format!("A * [b](c.com [code]\n```\n{code}\n```\nAnd `{}`(a.com) * End", EXACT[0]);
        let reply = office.exchange(&text, "End");
        assert_reads(&reply, code);
        assert_reads(&reply, EXACT[0]);
        assert_eq!([reply.contains(code), !office.has_file_with(code)], [is_exact; 2], "{reply}");
    }
    let many = INEXACT.map(|code| format!("`{code} again`")).join(" ");
    let reply = office.exchange(&many, "exact-3.txt");
    for code in INEXACT.map(|code| format!("{code} again")) {
        assert_reads(&reply, &code);
        assert!(office.has_file_with(&code));
    }
}

#[test]
fn a_diff_spells_out_what_is_invisible_and_its_file_is_exact() {
    let office = Office::new().started();
    fs::create_dir_all(office.host.path("workspace/.git")).unwrap();
    let line = "a * b * c \u{202e}txt.exe\r";
    let copy = r"self run printf 'a * b * c \342\200\256txt.exe\r\n' > __init__.py";
    let changed = office.exchange(copy, "Changed 1 file");
    assert!(rendered(&changed).ends_with("(+1 -0): __init__.py."), "{changed}");
    let diff = office.exchange("/diff", "changes.diff.)");
    assert_reads(&diff, r"+a * b * c \u{202e}txt.exe\r");
    assert!(!diff.contains('\u{202e}') && office.has_file_with(&format!("+{line}\n")));
}

#[test]
fn the_challenge_for_a_host_command_reads_as_it_runs() {
    if !crate::support::has_backend("bubblewrap") {
        return;
    }
    let office = Office::new();
    office.host.set("agents.probe.sandbox", json!({"mode": "all"}));
    office.host.set("tools.elevated.allowFrom.ringcentral", json!(["*"]));
    let (office, command) = (office.started(), format!("{}; {}", EXACT[0], INEXACT[0]));
    office.exchange("/elevated on", "Elevated: ask");
    office.server.world().say(OWNER, OWNERS_CHAT, &format!("run {command}"));
    assert_reads(&office.hear(DIRECT, "Pending approval"), &format!("\n{command}\n"));
}
