//! What git would leave out, worked out from its files without running it.

use std::hash::{DefaultHasher, Hash, Hasher};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;

use super::disk;

/// Folders of dependencies and caches, which a tool can make again.
const CACHES: &str = "node_modules bower_components .pnpm-store .npm .next .nuxt .parcel-cache .turbo \
     .venv venv __pycache__ .tox .mypy_cache .pytest_cache .ruff_cache target .gradle .terraform .cache";

pub(super) fn is_cache(name: &[u8]) -> bool {
    CACHES.split(' ').any(|known| known.as_bytes() == name)
}

/// The rules that a folder with no git starts from.
pub(super) fn cache_rules() -> Vec<u8> {
    CACHES.split(' ').flat_map(|name| [name, "/\n"]).flat_map(str::bytes).collect()
}

/// The patterns of one folder, and those of the folders around it.
pub(super) struct Rules<'a> {
    outer: Option<&'a Rules<'a>>,
    /// The length of the folder's path, with its slash.
    base: usize,
    patterns: Vec<Pattern>,
    /// Changes when any of the patterns does.
    pub(super) fingerprint: u64,
}

impl<'a> Rules<'a> {
    pub(super) fn new(outer: Option<&'a Self>, folder: &[u8], text: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        (outer.map(|outer| outer.fingerprint), text).hash(&mut hasher);
        Self {
            outer,
            base: if folder.is_empty() { 0 } else { folder.len() + 1 },
            patterns: gix_ignore::parse(text, false).map(|(pattern, ..)| pattern).collect(),
            fingerprint: hasher.finish(),
        }
    }

    /// Makes the fingerprint change with these paths too, which are covered whatever the patterns say.
    pub(super) fn despite(self, paths: &[Vec<u8>]) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.fingerprint, paths).hash(&mut hasher);
        Self { fingerprint: hasher.finish(), ..self }
    }

    pub(super) fn ignore(&self, path: &[u8], is_folder: bool) -> bool {
        let own = path.get(self.base..).unwrap_or_default();
        let name = own.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
        let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
        let last = self.patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(own.into(), name, Some(is_folder), case, mode)
        });
        match last {
            Some(pattern) => !pattern.is_negative(),
            None => self.outer.is_some_and(|outer| outer.ignore(path, is_folder)),
        }
    }
}

/// The paths in git's index, to which no pattern applies.
pub(super) struct Tracked(Vec<Vec<u8>>);

impl Tracked {
    /// An index that makes no sense tracks nothing.
    pub(super) fn read(index: &[u8]) -> Self {
        // Only the config says whether object ids are SHA-1 or SHA-256.
        Self([20, 32].into_iter().find_map(|id_size| paths(index, id_size)).unwrap_or_default())
    }

    /// Whether it has this file, or one in this folder.
    pub(super) fn has(&self, path: &[u8]) -> bool {
        [path, &[path, b"/"].concat()].into_iter().any(|from| {
            let next = self.0.get(self.0.partition_point(|known| known.as_slice() < from));
            next.is_some_and(|known| disk::is_within(known, path))
        })
    }
}

/// Reads versions 2 to 4 of the format in gitformat-index(5).
fn paths(index: &[u8], id_size: usize) -> Option<Vec<Vec<u8>>> {
    const EXTENDED: u16 = 0x4000;
    const LENGTH: u16 = 0xfff;
    /// Version 4 can spell long paths in few bytes.
    const MAX_BYTES: usize = 256 << 20;
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = u32::from_be_bytes(*version) == 4;
    let (mut paths, mut path, mut bytes) = (Vec::new(), Vec::new(), 0);
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = u16::from_be_bytes(*rest.get(40 + id_size..)?.first_chunk()?);
        let mut at = 42 + id_size + if flags & EXTENDED == 0 { 0 } else { 2 };
        let mut dropped = if is_compressed { 0 } else { path.len() };
        let mut has_more = is_compressed;
        while has_more {
            let byte = *rest.get(at)?;
            (has_more, at) = (byte >= 0x80, at + 1);
            dropped = dropped.checked_add(usize::from(byte & 0x7f))?;
            dropped = if has_more { dropped.checked_add(1)?.checked_mul(0x80)? } else { dropped };
        }
        let added = rest.get(at..)?.split(|&byte| byte == 0).next()?;
        path.truncate(path.len().checked_sub(dropped)?);
        path.extend(added);
        (at, bytes) = (at + added.len() + 1, bytes + path.len());
        if path.is_empty() || path.len() != usize::from(flags & LENGTH) || bytes > MAX_BYTES {
            return None;
        }
        rest = rest.get(if is_compressed { at } else { at.next_multiple_of(8) }..)?;
        paths.push(path.clone());
    }
    Some(paths)
}
