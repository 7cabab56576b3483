//! Which changes `/diff` is asked for.

use std::io;

use super::disk::{is_within, join};
use super::render::{self, Changed};
use super::request::Request;
use super::source::Source;

/// `last` is `None` before the first turn that changes something. `workspace` is the path of the
/// session's folder within the checkout.
pub(super) fn show<'a, S: Source>(
    request: &Request,
    last: Option<Changed<'a, S>>,
    whole: Changed<'a, S>,
    workspace: &[u8],
) -> io::Result<String> {
    let (request, most) = match request {
        Request::Patch(diff) => (&**diff, render::MAX_PATCH),
        diff => (diff, render::MAX_DIFF),
    };
    let (who, changed) = match (request, last) {
        (Request::DiffPath(typed), last) => {
            let all = Vec::from_iter(
                last.iter().chain([&whole]).flat_map(|it| it.files.iter().map(S::path)),
            );
            let meant = match meant(typed, all, workspace) {
                Ok(meant) => meant,
                Err(several) => {
                    let several = render::paths(&several, whole.hidden_paths);
                    return Ok(format!("That could be {several}. Give more of the path."));
                }
            };
            let only = |mut changed: Changed<'a, S>| {
                changed.files.retain(|file| meant.iter().any(|it| is_within(S::path(file), it)));
                changed
            };
            match last.map(only).filter(|last| !last.files.is_empty()) {
                Some(last) => ("At that path, the last turn", last),
                None => ("At that path, this session", only(whole)),
            }
        }
        (Request::DiffLast, Some(last)) => ("The last turn", last),
        _ => ("This session", whole),
    };
    if changed.files.is_empty() {
        return Ok(format!("{who} has changed no file."));
    }
    Ok(format!("{who} changed {}{}", changed.summary()?, changed.diff(most)?))
}

/// The files or folders that `typed` names: by their whole path, or else by a unique end of it.
fn meant(typed: &str, all: Vec<&[u8]>, workspace: &[u8]) -> Result<Vec<Vec<u8>>, Vec<Vec<u8>>> {
    let typed = typed.trim_start_matches("./").trim_end_matches('/').as_bytes();
    let spelled =
        all.iter().filter(|path| render::escaped(path).as_bytes() == typed).map(|it| it.to_vec());
    let exact = Vec::from_iter([typed.into(), join(workspace, typed)].into_iter().chain(spelled));
    if all.iter().any(|path| exact.iter().any(|it| is_within(path, it))) {
        return Ok(exact);
    }
    let ending = |end: &[u8]| {
        let found = all.iter().filter(|path| path.ends_with(end)).map(|path| path.to_vec());
        Vec::from_iter(std::collections::BTreeSet::from_iter(found))
    };
    // `cart.py` means `src/cart.py` sooner than `test_cart.py`.
    let found = Some(ending(&[b"/", typed].concat()))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| ending(typed));
    if found.len() > 1 { Err(found) } else { Ok(found) }
}
