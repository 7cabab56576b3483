//! Copies the pages that the user's instructions import with `@PATH`.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use super::copies::{Copies, MAX_HOPS, MAX_IMPORTS, Skip};
use crate::profile::UserSettings;

/// Any other file could take the place of settings that the private home must not get.
const PAGES: [&str; 5] = ["md", "markdown", "mdx", "rst", "txt"];

/// Adds the imports of the pages that `copies` already has, and gives their paths on the host.
pub(super) fn add(known: &UserSettings, home: &Path, copies: &mut Copies<'_>) -> Vec<PathBuf> {
    let imports = |name: &&PathBuf| known.importing.iter().any(|it| name.starts_with(it));
    let pages = copies.files.keys().filter(imports);
    let pages = pages.map(|name| (name.clone(), known.on_host(&name.to_string_lossy(), home), 0));
    let (mut pages, mut sources, mut seen) = (VecDeque::from_iter(pages), Vec::new(), 0);
    while let Some((name, path, hops)) = pages.pop_front() {
        let text = copies.files.get(&name).and_then(|file| str::from_utf8(file.bytes()).ok());
        let (Some(text), Ok(real)) = (text.map(String::from), copies.resolve(&path)) else {
            continue;
        };
        for target in targets(&text) {
            let Some(source) = find(target, [&real, &path], home) else { continue };
            let place = place(target, &name, home);
            if let Some(place) = place.as_ref().filter(|_| target.starts_with('/')) {
                point_at(place, target, &name, copies);
            }
            if place.as_ref().is_some_and(|place| copies.files.contains_key(place)) {
                continue;
            }
            seen += 1;
            if seen > MAX_IMPORTS {
                copies.skipped.push((source, Skip::Imports));
                return sources;
            }
            match check(&source, &real, hops, copies).and(place.ok_or(Skip::NoPage)) {
                Err(why) => copies.skipped.push((source, why)),
                Ok(place) => {
                    copies.add(&source, &place);
                    sources.extend(copies.files.contains_key(&place).then(|| source.clone()));
                    pages.push_back((place, source, hops + 1));
                }
            }
        }
    }
    sources
}

/// The paths after each `@` that starts a word, outside code.
fn targets(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    let prose = text.lines().filter(move |line| {
        is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        !is_code
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.strip_prefix('@')?.split('#').next());
    paths.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']))
}

/// The file on the host. If the page is a link, that may lie beside either of its ends.
fn find(target: &str, page: [&Path; 2], home: &Path) -> Option<PathBuf> {
    let paths = page.into_iter().map(|page| match target.strip_prefix("~/") {
        Some(rest) => home.join(rest),
        None => page.parent().unwrap_or(page).join(target),
    });
    paths.into_iter().find(|path| path.is_file())
}

/// Where the import goes within the private home, unless it would leave that.
fn place(target: &str, page: &Path, home: &Path) -> Option<PathBuf> {
    let in_home = target.strip_prefix("~/").map(Path::new);
    let path = match in_home.or(Path::new(target).strip_prefix(home).ok()) {
        Some(rest) => rest.into(),
        None => page.parent()?.join(target),
    };
    let mut place = PathBuf::new();
    for step in path.components() {
        match step {
            Component::Normal(name) => place.push(name),
            Component::ParentDir => place.pop().then_some(())?,
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(place)
}

fn check(source: &Path, page: &Path, hops: usize, copies: &Copies<'_>) -> Result<(), Skip> {
    let real = copies.resolve(source)?;
    let is_page = |path: &Path| PAGES.iter().any(|it| path.extension() == Some(it.as_ref()));
    let is_near = page.parent().is_some_and(|folder| real.starts_with(folder));
    if hops >= MAX_HOPS {
        Err(Skip::Imports)
    } else if !is_page(source) || !is_page(&real) {
        Err(Skip::NoPage)
    } else if !is_near && copies.is_writable(page) {
        Err(Skip::Planted)
    } else {
        Ok(())
    }
}

/// Rewrites an import by its whole path, since the private home lies elsewhere.
fn point_at(place: &Path, target: &str, page: &Path, copies: &mut Copies<'_>) {
    let Some(file) = copies.files.get_mut(page) else { return };
    let up = "../".repeat(page.iter().skip(1).count());
    let (old, new) = (format!("@{target}"), format!("@{up}{}", place.display()));
    *file = String::from_utf8_lossy(file.bytes()).replace(&old, &new).into();
}
