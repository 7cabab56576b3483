//! Maven's `settings.xml`.

use roxmltree::{Document, Node};

/// The parts of the settings that choose repositories, by their paths. Others can hold secrets.
const CHOICES: [&str; 6] = [
    "mirrors",
    "activeProfiles",
    "profiles/profile/id",
    "profiles/profile/activation",
    "profiles/profile/repositories",
    "profiles/profile/pluginRepositories",
];

/// Settings that choose the same repositories, and hold nothing else.
pub(crate) fn repository_settings(settings: &str) -> Option<String> {
    Some(keep(Document::parse(settings).ok()?.root_element(), &CHOICES))
}

fn keep(element: Node<'_, '_>, paths: &[&str]) -> String {
    let kept = element.children().filter(Node::is_element).filter_map(|child| {
        let steps = paths.iter().map(|path| path.split_once('/').unwrap_or((path, "")));
        let is_chosen = |(first, _): &(&str, &str)| ["", child.tag_name().name()].contains(first);
        let rests = Vec::from_iter(steps.filter(is_chosen).map(|(_, rest)| rest));
        (!rests.is_empty()).then(|| keep(child, &rests))
    });
    let text = own_text(element).replace('&', "&amp;").replace('<', "&lt;");
    let name = element.tag_name().name();
    format!("<{name}>{text}{}</{name}>", String::from_iter(kept))
}

fn own_text(element: Node<'_, '_>) -> String {
    let texts = element.children().filter(Node::is_text);
    texts.filter_map(|it| it.text()).map(str::trim).collect()
}

fn field(element: Node<'_, '_>, name: &str) -> Option<String> {
    element.children().find(|it| it.has_tag_name(name)).map(own_text)
}

/// The address, the user and the password of each repository that has a `server`.
pub(super) fn logins(settings: &str) -> Vec<[String; 3]> {
    let Ok(settings) = Document::parse(settings) else { return Vec::new() };
    let login = |repository: Node<'_, '_>| {
        let (id, url) = (field(repository, "id")?, field(repository, "url")?);
        let mut servers = settings.descendants().filter(|it| it.has_tag_name("server"));
        let server = servers.find(|&it| field(it, "id").as_ref() == Some(&id))?;
        Some([url, field(server, "username")?, field(server, "password")?])
    };
    settings.descendants().filter_map(login).collect()
}
