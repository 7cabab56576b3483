//! Where the user's package managers keep their settings.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use reqwest::Certificate;
use url::Url;

use crate::programs;

/// The most that is read of a settings file, in bytes.
const MAX_SETTINGS: u64 = 4 << 20;
const ROOT_VARIABLES: [&str; 4] =
    ["CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "REQUESTS_CA_BUNDLE"];

/// It has no `Debug`, because the variables hold tokens.
#[derive(Clone)]
pub(crate) struct UserSettings {
    pub(super) home: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
}

impl UserSettings {
    /// The agent's `env` goes over our own environment.
    pub(crate) fn new(agents_env: &BTreeMap<String, String>) -> Self {
        let own = env::vars_os();
        let own =
            own.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self {
            home: env::home_dir().unwrap_or_default(),
            variables: own.chain(agents_env.clone()).collect(),
        }
    }

    fn moved(&self, variable: &str, usual: &str) -> PathBuf {
        let path = self.variables.get(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        path.unwrap_or_else(|| self.home.join(usual))
    }

    pub(crate) fn npm(&self) -> PathBuf {
        self.moved("NPM_CONFIG_USERCONFIG", ".npmrc")
    }

    /// The first file that has a key decides it.
    pub(crate) fn pip(&self) -> Vec<PathBuf> {
        let named = self.variables.get("PIP_CONFIG_FILE").map(PathBuf::from);
        let usual = [
            self.moved("XDG_CONFIG_HOME", ".config").join("pip/pip.conf"),
            self.home.join(".pip/pip.conf"),
            "/etc/pip.conf".into(),
        ];
        named.into_iter().chain(usual).collect()
    }

    pub(crate) fn uv(&self) -> PathBuf {
        self.moved("XDG_CONFIG_HOME", ".config").join("uv/uv.toml")
    }

    pub(crate) fn cargo(&self, file: &str) -> PathBuf {
        self.moved("CARGO_HOME", ".cargo").join(file)
    }

    pub(crate) fn maven(&self) -> PathBuf {
        self.home.join(".m2/settings.xml")
    }

    pub(super) fn bundler(&self) -> PathBuf {
        self.moved("BUNDLE_USER_CONFIG", ".bundle/config")
    }

    pub(super) fn netrc(&self) -> PathBuf {
        self.moved("NETRC", ".netrc")
    }

    /// The certificates that a package manager has been told to trust, as for a company's mirror.
    pub(crate) fn roots(&self) -> Vec<Certificate> {
        let settings = self.pip().into_iter().chain([self.npm()]).filter_map(|file| read(&file));
        let settings = Vec::from_iter(settings);
        let in_files = settings.iter().flat_map(|text| text.lines()).filter_map(|line| {
            let (key, file) = line.split_once('=')?;
            ["cafile", "cert"].contains(&key.trim()).then(|| file.trim().trim_matches('"'))
        });
        let named = ROOT_VARIABLES.iter().filter_map(|name| Some(&**self.variables.get(*name)?));
        let files = BTreeSet::from_iter(in_files.chain(named).map(Path::new));
        let bundles = files.into_iter().filter(|file| file.is_absolute()).filter_map(read);
        bundles.flat_map(|text| Certificate::from_pem_bundle(text.as_bytes())).flatten().collect()
    }

    /// Puts in each variable that `text` names between `opening` and `}`.
    pub(super) fn expand(&self, text: &str, opening: &str) -> Option<String> {
        let mut parts = text.split(opening);
        parts.next().map(String::from).and_then(|start| {
            parts.try_fold(start, |done, part| {
                let (name, rest) = part.split_once('}')?;
                Some(done + self.variables.get(name.trim_end_matches('?'))? + rest)
            })
        })
    }
}

/// Reads a regular file that no sandboxed agent could have written.
pub(super) fn read(file: &Path) -> Option<String> {
    (file.is_file() && !programs::is_plantable(file)).then_some(())?;
    let mut bytes = Vec::new();
    File::open(file).ok()?.take(MAX_SETTINGS).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// The web addresses in a setting or a program's output, as they are written there.
fn written_addresses(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "\"'<>,|".contains(it));
    words.filter_map(|word| {
        let start = ["https://", "http://"].iter().filter_map(|it| word.find(it)).min()?;
        word.get(start..)
    })
}

pub(super) fn addresses(text: &str) -> impl Iterator<Item = Url> {
    written_addresses(text).filter_map(|address| address.parse().ok())
}

/// Takes the user and the password out of each address in `text`.
pub(crate) fn without_logins(text: &str) -> String {
    written_addresses(text).fold(text.into(), |text, address| {
        let (scheme, rest) = address.split_once("//").unwrap_or_default();
        match rest.split('/').next().and_then(|authority| authority.rsplit_once('@')) {
            Some((login, _)) => {
                text.replace(&format!("{scheme}//{login}@"), &format!("{scheme}//"))
            }
            None => text,
        }
    })
}
