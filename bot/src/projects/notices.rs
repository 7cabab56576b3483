//! The proxy adds notices of its own to a reply, and does not know who reads them.

use super::hidden::HiddenPaths;

/// How each notice begins. It has a line to itself, and quotes the names of files.
const NOTICE: &str = "RingClaw: ";

impl HiddenPaths {
    /// Takes hidden files and the host's paths out of the notices in a reply.
    pub(crate) fn screen_notices(&self, reply: String) -> String {
        if !self.hides_any() {
            return reply;
        }
        let screen = |line: &str| match line.starts_with(NOTICE) {
            true => self.screen(line),
            false => line.into(),
        };
        Vec::from_iter(reply.split('\n').map(screen)).join("\n")
    }

    fn screen(&self, notice: &str) -> String {
        // A command such as `/new` has only one slash.
        let is_on_host = |text: &str| text.strip_prefix('/').is_some_and(|it| it.contains('/'));
        let word =
            |word: &str| String::from(if is_on_host(word) { "(a path on the host)" } else { word });
        let notice = notice.replace(r"\\", r"\x5c").replace("\\\"", r"\x22");
        let parts = notice.split('"').zip([false, true].into_iter().cycle());
        let parts = parts.map(|(text, is_quoted)| match is_quoted {
            true if is_on_host(text) || self.hides(text.as_bytes()) => "a hidden file".into(),
            true => format!("\"{text}\""),
            false => Vec::from_iter(text.split(' ').map(word)).join(" "),
        });
        parts.collect()
    }
}

#[test]
fn only_a_groups_notices_lose_secret_names_and_the_hosts_paths() {
    let said = r#"I read ".env" in /srv/shop."#;
    let notice =
        r#"RingClaw: I set aside "a\"b", "x/.env", "/srv/a b". It is in /srv/old. Send /new."#;
    let reply = format!("{said}\n\n{notice}");
    assert_eq!(HiddenPaths::default().screen_notices(reply.clone()), reply);
    let screened = concat!(
        r#"RingClaw: I set aside "a\x22b", a hidden file, a hidden file. "#,
        "It is in (a path on the host) Send /new."
    );
    let group = HiddenPaths::in_group("/nowhere".as_ref(), None);
    assert_eq!(group.screen_notices(reply), format!("{said}\n\n{screened}"));
}
