//! The browsers and other programs that packages download into the user's cache.
//!
//! Each is linked into the private home by itself, so that the sandbox can add another version.

use std::path::{Path, PathBuf};

use super::files::{folders_in, head, name_of};
use super::{Preset, User};
use crate::sandbox::view::{Access, Purpose, View};

/// The most downloads that come from one cache, newest first.
const MAX_DOWNLOADS: usize = 16;
/// Corepack's choice of versions, within its cache, and the most of it that is read, in bytes.
const DEFAULT_VERSIONS: (&str, u64) = ("lastKnownGood.json", 4 << 10);

/// A cache's variable, its folder in `.cache`, and the way to each download. `*` is any folder.
/// Only a folder that holds one of the signs is a download, since browser profiles lie beside them.
const CACHES: [(&str, &str, &str, &str); 6] = [
    ("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright", "*", "INSTALLATION_COMPLETE"),
    (
        "PUPPETEER_CACHE_DIR",
        "puppeteer",
        "*/*",
        "chrome-linux chrome-linux64 chrome-headless-shell-linux64 chromedriver-linux64 firefox",
    ),
    ("CYPRESS_CACHE_FOLDER", "Cypress", "*/Cypress", "Cypress"),
    ("SE_CACHE_PATH", "selenium", "*/*/*", "chrome chromedriver firefox geckodriver msedgedriver"),
    ("COREPACK_HOME", "node/corepack", "v1/*/*", ".corepack"),
    ("npm_config_devdir", "node-gyp", "*", "installVersion"),
];

pub(super) fn add(user: &User<'_>, view: &mut View, preset: &mut Preset) {
    for (variable, name, way, signs) in CACHES {
        let usual = Path::new(".cache").join(name);
        let cache = user.folder(variable).unwrap_or_else(|| user.usual(&usual));
        let is_download = |it: &PathBuf| signs.split(' ').any(|sign| it.join(sign).exists());
        let mut downloads = Vec::from_iter(along(&cache, way).into_iter().filter(is_download));
        downloads.retain(|it| (user.trusts)(it));
        downloads.sort_by_cached_key(|it| it.metadata().and_then(|it| it.modified()).ok());
        for download in downloads.iter().rev().take(MAX_DOWNLOADS) {
            view.show(download, Access::Read, Purpose::Toolchain);
            let within = download.strip_prefix(&cache).map(|within| usual.join(within));
            preset.links.extend(within.map(|link| (link, download.clone())));
        }
        let (file, most) = DEFAULT_VERSIONS;
        let defaults = Some(cache.join(file)).filter(|it| it.is_file() && (user.trusts)(it));
        if let Some(bytes) = defaults.and_then(|it| head(&it, most)) {
            preset.files.insert(usual.join(file), String::from_utf8_lossy(&bytes).into());
        }
    }
}

fn along(cache: &Path, way: &str) -> Vec<PathBuf> {
    way.split('/').fold(vec![cache.to_owned()], |folders, step| {
        let inner = folders.iter().flat_map(|it| folders_in(it));
        inner.filter(|it| step == "*" || name_of(it) == step).collect()
    })
}
