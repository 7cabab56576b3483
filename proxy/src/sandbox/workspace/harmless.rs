//! The settings of a git config that run nothing. Git itself reads the text, and obeys none of it.

use crate::repository::Git;

/// Each section, and the last parts of its keys.
const HARMLESS: [(&str, &str); 8] = [
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode \
         symlinks autocrlf eol sparsecheckout sparsecheckoutcone",
    ),
    ("extensions", "objectformat refstorage worktreeconfig"),
    ("user", "name email"),
    ("init", "defaultbranch"),
    ("pull", "rebase ff"),
    ("branch", "remote merge rebase vscode-merge-base"),
    ("remote", "url fetch"),
    ("submodule", "url active"),
];

/// Whether each setting is harmless, or was in the `earlier` text. A remote that is new counts as
/// harmless only with `allows_remotes`.
pub(super) fn adds_nothing(text: &[u8], earlier: Option<&[u8]>, allows_remotes: bool) -> bool {
    let earlier = earlier.and_then(settings).unwrap_or_default();
    let is_allowed = |setting: &String| {
        is_harmless(setting) && (allows_remotes || !setting.starts_with("remote."))
    };
    let Some(now) = settings(text) else { return false };
    // The last value counts, so the others must stay as they were, in their order.
    now.iter().filter(|it| !is_allowed(it)).eq(earlier.iter().filter(|it| !is_allowed(it)))
}

/// A config with only the harmless settings of this one.
pub(super) fn part_of(text: &[u8]) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
    let line = |setting: String| {
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
        let (section, last) = key.rsplit_once('.')?;
        let section = match section.split_once('.') {
            Some((section, name)) => format!("{section} \"{}\"", escaped(name)),
            None => section.into(),
        };
        Some(format!("[{section}]\n\t{last} = \"{}\"\n", escaped(value)))
    };
    settings(text).into_iter().flatten().filter(|it| is_harmless(it)).filter_map(line).collect()
}

/// Each is a key, and after a line break its value.
fn settings(text: &[u8]) -> Option<Vec<String>> {
    let list = ["config", "--file", "-", "--no-includes", "--list", "-z"];
    let listing = Git::at("/".as_ref()).feed(&list, text).ok()?;
    Some(String::from_utf8_lossy(&listing).split_terminator('\0').map(Into::into).collect())
}

fn is_harmless(setting: &str) -> bool {
    let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
    let (section, last) = (key.split('.').next(), key.rsplit('.').next());
    let is_listed = |(known, lasts): &(&str, &str)| {
        section == Some(known) && lasts.split(' ').any(|it| last == Some(it))
    };
    // An address with `::` names a program to run.
    HARMLESS.iter().any(is_listed)
        && !value.contains("::")
        && !value.starts_with('-')
        && !key.contains(char::is_control)
        && !value.contains(char::is_control)
}
