//! The registries from which a sandbox may download packages.

use std::fmt;
use std::str::FromStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use url::{Host, Url};

use super::{DestinationRule, parse_host};

/// More than any company has. Each request is held against all of them.
const MAX_REGISTRIES: usize = 128;

/// What `sandbox.network.registries` comes to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Registries {
    pub(crate) listed: Vec<Registry>,
    /// Whether the user's package managers are asked for theirs, when one is first needed.
    pub(crate) learns: bool,
}

/// A URL prefix, written `PROTOCOL+URL`. A bare URL serves every protocol.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Registry {
    pub(crate) protocol: Option<Protocol>,
    /// It ends with a slash, and has no user, query or fragment.
    pub(crate) url: Url,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Npm,
    Pip,
    Cargo,
    Maven,
    Bundler,
    Go,
}

impl Protocol {
    pub(crate) const ALL: [Self; 6] =
        [Self::Npm, Self::Pip, Self::Cargo, Self::Maven, Self::Bundler, Self::Go];

    fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pip => "pip",
            Self::Cargo => "cargo",
            Self::Maven => "maven",
            Self::Bundler => "bundler",
            Self::Go => "go",
        }
    }
}

impl Registries {
    pub(crate) fn is_off(&self) -> bool {
        self.listed.is_empty() && !self.learns
    }

    /// Reads the key as the config writes it: a list, `true` or `false`.
    pub(super) fn written<'de, D: Deserializer<'de>>(key: D) -> Result<Option<Self>, D::Error> {
        let listed = match Deserialize::deserialize(key)? {
            serde_json::Value::Null => return Ok(None),
            serde_json::Value::Bool(learns) => {
                return Ok(Some(Self { listed: Vec::new(), learns }));
            }
            serde_json::Value::Array(listed) if listed.len() <= MAX_REGISTRIES => listed,
            _ => {
                let expected = format!("expected true, false, or up to {MAX_REGISTRIES} addresses");
                return Err(D::Error::custom(expected));
            }
        };
        let listed =
            listed.into_iter().map(|it| Registry::deserialize(it).map_err(D::Error::custom));
        Ok(Some(Self { listed: listed.collect::<Result<_, _>>()?, learns: false }))
    }
}

impl Registry {
    /// The registry at an address that a package manager uses, without any login in it.
    pub(crate) fn at(protocol: Option<Protocol>, mut url: Url) -> Option<Self> {
        ["http", "https"].contains(&url.scheme()).then_some(())?;
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        url.set_fragment(None);
        url.path_segments_mut().ok()?.pop_if_empty().push("");
        Some(Self { protocol, url })
    }

    pub(crate) fn destination(&self) -> Option<(Host, u16)> {
        parse_host(self.url.host_str()?).zip(self.url.port_or_known_default())
    }

    /// The narrowest rule of `network.allow` that would cover its server.
    pub fn server(&self) -> Option<String> {
        self.destination().map(|(host, port)| DestinationRule::only(host, port).to_string())
    }
}

impl FromStr for Registry {
    type Err = &'static str;

    /// No message repeats the text, which may hold a token.
    fn from_str(written: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an http or https address, alone or after one of \
                                npm+, pip+, cargo+, maven+, bundler+ and go+";
        let written = written.trim();
        let (protocol, address) = match written.split_once('+').filter(|it| !it.0.contains(':')) {
            // Cargo's own config writes its registries this way.
            Some(("sparse", address)) => (Some(Protocol::Cargo), address),
            Some((name, address)) => {
                let is_named = |it: &Protocol| it.name().eq_ignore_ascii_case(name.trim());
                (Some(Protocol::ALL.into_iter().find(is_named).ok_or(EXPECTED)?), address)
            }
            None => (None, written),
        };
        let url = Url::parse(address).map_err(|_| EXPECTED)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("expected an address with no login or query; the gateway takes the token \
                        from your package manager's settings");
        }
        Self::at(protocol, url).ok_or(EXPECTED)
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.protocol.iter().try_for_each(|protocol| write!(f, "{}+", protocol.name()))?;
        self.url.fmt(f)
    }
}

impl TryFrom<String> for Registry {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Registry> for String {
    fn from(registry: Registry) -> Self {
        registry.to_string()
    }
}
