//! Which destinations a sandbox may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

/// The ports of a rule that names none.
const WEB_PORTS: [u16; 2] = [443, 80];

/// `host`, `*.domain` or an address, each with or without `:port`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct DestinationRule {
    host: Host,
    /// Matches the names below `host`, and not `host` itself.
    below: bool,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("{written:?} {problem}; write `example.com`, `*.example.com` or `example.com:8443`")]
pub(crate) struct BadDestinationRule {
    written: String,
    problem: &'static str,
}

impl DestinationRule {
    /// The narrowest rule that allows `host` at `port`.
    pub(crate) fn only(host: Host, port: u16) -> Self {
        Self { host, below: false, port: Some(port).filter(|port| !WEB_PORTS.contains(port)) }
    }

    /// Whether the rule names exactly this destination, at any port.
    pub(crate) fn names(&self, host: &Host) -> bool {
        !self.below && self.host == *host
    }

    /// The one destination that the rule names, and its ports.
    pub(crate) fn exact(&self) -> Option<(&Host, &[u16])> {
        let ports = self.port.as_ref().map_or(&WEB_PORTS[..], std::slice::from_ref);
        (!self.below).then_some((&self.host, ports))
    }

    /// Whether all that the rule allows is this domain, or lies below it.
    pub(crate) fn is_within(&self, domain: &str) -> bool {
        let start =
            |name: &str| name.strip_suffix(domain).map(|it| it.is_empty() || it.ends_with('.'));
        matches!(&self.host, Host::Domain(name) if start(name) == Some(true))
    }

    pub(crate) fn allows(&self, host: &Host, port: u16) -> bool {
        let named = match (&self.host, host) {
            (Host::Domain(domain), Host::Domain(name)) if self.below => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            // With a port, `localhost` can only mean a server on the host.
            (
                Host::Domain(name),
                Host::Ipv4(Ipv4Addr::LOCALHOST) | Host::Ipv6(Ipv6Addr::LOCALHOST),
            ) => name == "localhost" && !self.below && self.port.is_some(),
            (listed, host) => listed == host,
        };
        named && self.port.map_or(WEB_PORTS.contains(&port), |listed| listed == port)
    }
}

impl FromStr for DestinationRule {
    type Err = BadDestinationRule;

    fn from_str(written: &str) -> Result<Self, BadDestinationRule> {
        let bad = |problem| BadDestinationRule { written: written.to_owned(), problem };
        let text = written.trim();
        if text.contains('/') {
            return Err(bad("is a URL or a range, not a host"));
        }
        // These marks would be taken for letters of an international name.
        if text.contains(['“', '”', '‘', '’', '–', '—']) {
            return Err(bad("has a curly quote or a long dash in it"));
        }
        if let Ok(address) = text.parse() {
            return Ok(Self { host: host_of(address), below: false, port: None });
        }
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => {
                let port = port.trim().parse().ok().filter(|&port| port != 0);
                (name.trim(), Some(port.ok_or_else(|| bad("has no port from 1 to 65535"))?))
            }
            None => (text, None),
        };
        let (name, below) = name.strip_prefix("*.").map_or((name, false), |name| (name, true));
        match parse_host(name) {
            Some(host) if !below || matches!(host, Host::Domain(_)) => {
                Ok(Self { host, below, port })
            }
            _ if text.contains('*') => Err(bad("may have `*.` only, before a domain")),
            _ => Err(bad("is not a host name or an address")),
        }
    }
}

impl fmt::Display for DestinationRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.below { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for DestinationRule {
    type Error = BadDestinationRule;

    fn try_from(text: String) -> Result<Self, BadDestinationRule> {
        text.parse()
    }
}

impl From<DestinationRule> for String {
    fn from(rule: DestinationRule) -> Self {
        rule.to_string()
    }
}

/// Parses a destination's name or address into one spelling, whether a rule or a request gives it.
pub(crate) fn parse_host(text: &str) -> Option<Host> {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) => name.split('.').all(is_label).then_some(Host::Domain(name)),
        Host::Ipv6(address) => Some(host_of(address.into())),
        address => Some(address),
    }
}

pub(crate) fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// Whether an address is on the internet, and not this machine, its network or its cloud.
pub(crate) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 224.., ..] // this network; multicast and reserved
            | [100, 64..=127, ..] // carrier-grade NAT, and Tailscale
            | [168, 63, 129, 16] // Azure's host
            | [192, 0, 0, _] | [192, 88, 99, _] // protocols' own
            | [198, 18 | 19, ..] // benchmarking
    );
    !(special
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let [.., a, b, c, d] = address.octets();
    match address.segments() {
        // NAT64 leads to the IPv4 address at its end.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::new(a, b, c, d)),
        // These are Teredo and other protocols' ranges, the ranges for documentation, and 6to4.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
