//! Keeps secrets out of the ignored settings and scripts that a clone gets.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};

use crate::secrets;
use crate::sensitive::{self, holds_secret};

/// Files with these extensions give values to names.
const ASSIGNING: [&str; 4] = ["cfg", "conf", "ini", "toml"];

/// `path` starts at the folder that is copied.
pub(super) fn is_secret(path: &Path, content: &[u8]) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let assigns = path.extension().is_some_and(|end| ASSIGNING.iter().any(|it| end == *it))
        || String::from_utf8_lossy(bytes).to_lowercase().contains("activate");
    sensitive::is_secret(bytes, content)
        || (assigns && String::from_utf8_lossy(content).lines().any(assigns_secret))
}

/// Reads `NAME=VALUE`, and the forms that shells have for it.
fn assigns_secret(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let pair = match words.next() {
        Some("set" | "setenv") if !line.contains('=') => {
            words.find(|word| !word.starts_with('-')).zip(words.next())
        }
        _ => line
            .split_once('=')
            .and_then(|(start, value)| Some((start.split_whitespace().next_back()?, value))),
    };
    pair.is_some_and(|(name, value)| {
        // Prose and code have equals signs too.
        let name = name.trim_start_matches("$env:").trim_matches('"');
        name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
            && is_secret_value(name, value.trim().trim_matches(['"', '\'']))
    })
}

fn is_secret_value(name: &str, value: &str) -> bool {
    let names_variable = value.starts_with('$')
        || ["${", "{env:"].iter().any(|mark| value.contains(mark))
        || (value.contains('_') && value.chars().all(|it| it.is_ascii_uppercase() || it == '_'));
    // A rule's name may be about secrets, as in `"cat api_key": "deny"`.
    let is_rule = ["allow", "ask", "deny"].contains(&value);
    holds_secret(value.as_bytes())
        || (!names_variable && !is_rule && secrets::is_secret(name, value))
}

/// JSON without the values that are secret, if it has any. The rules beside them must still hold.
pub(super) fn json_without_secrets(content: &[u8]) -> Option<Vec<u8>> {
    let root = CstRootNode::parse(str::from_utf8(content).ok()?, &ParseOptions::default()).ok()?;
    let text = |node: &CstNode| node.as_string_lit()?.decoded_value().ok();
    let (mut nodes, mut has_removed) = (Vec::from_iter(root.value()), false);
    while let Some(node) = nodes.pop() {
        for entry in node.as_object().map(|it| it.properties()).unwrap_or_default() {
            let (name, value) = (entry.decoded_name().unwrap_or_default(), entry.value());
            if value.as_ref().and_then(text).is_some_and(|it| is_secret_value(&name, &it)) {
                entry.remove();
                has_removed = true;
            } else {
                nodes.extend(value);
            }
        }
        for item in node.as_array().map(|it| it.elements()).unwrap_or_default() {
            if text(&item).is_some_and(|it| holds_secret(it.as_bytes())) {
                item.remove();
                has_removed = true;
            } else {
                nodes.push(item);
            }
        }
    }
    has_removed.then(|| root.to_string().into())
}

#[test]
fn a_value_is_secret_by_its_name_in_any_shells_form() {
    for (line, expected) in [
        ("export DB_PASSWORD='hunter22'", true),
        ("set -gx API_KEY hunter22", true),
        ("setenv API_TOKEN hunter22", true),
        ("api_key = \"hunter22\"", true),
        ("export API_KEY=\"$(pass show api)\"", false),
        ("env_key = \"OPENAI_API_KEY\"", false),
        ("$env:API_KEY = 'hunter22'", true),
        ("$key = read()", false),
        ("it is considered a `key = value` line", false),
        ("export VIRTUAL_ENV=/code/.venv", false),
    ] {
        assert_eq!(is_secret("bin/activate".as_ref(), line.as_bytes()), expected, "{line}");
    }
}
