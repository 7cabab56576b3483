//! Keeps secrets out of the ignored settings and scripts that a clone gets.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};

use crate::secret_settings::{is_secret_value, sets_secret};
use crate::sensitive::{self, holds_secret};

/// Files with these extensions give values to names.
const ASSIGNING: [&str; 4] = ["cfg", "conf", "ini", "toml"];

/// `path` starts at the folder that is copied.
pub(super) fn is_secret(path: &Path, content: &[u8]) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let assigns = path.extension().is_some_and(|end| ASSIGNING.iter().any(|it| end == *it))
        || String::from_utf8_lossy(bytes).to_lowercase().contains("activate");
    sensitive::is_secret(bytes, content)
        || (assigns && sets_secret(&String::from_utf8_lossy(content)))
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
