//! Listed destinations, for programs that know nothing of a proxy.
//!
//! Each destination that a rule names exactly has an address in the sandbox. Whatever connects there
//! is carried to the gateway as a `CONNECT`, so the gateway still decides, and this opens nothing new.

mod carry;
#[cfg(target_os = "linux")]
pub(crate) mod dns;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use url::Host;

pub(crate) use self::carry::carry;
use crate::policy::{DestinationRule, Network};

/// Each takes a descriptor, and a process often has only 1,024.
const MAX_SERVICES: usize = 256;
/// Names get the loopback addresses after this one, which no other program is likely to want.
const BEFORE_NAMES: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 0);
pub(crate) const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Services {
    /// Each address in the sandbox, and the `host:port` that it stands for.
    pub(crate) targets: BTreeMap<SocketAddr, String>,
    /// The address of each listed name.
    pub(crate) names: BTreeMap<String, Ipv4Addr>,
}

impl Services {
    pub(crate) fn of(network: &Network, gateway_port: u16) -> Self {
        // A registry is reached by its name too, as by corepack, and the gateway holds it to downloads.
        Self::for_rules(&network.served(), gateway_port)
    }

    fn for_rules(rules: &[DestinationRule], gateway_port: u16) -> Self {
        let mut exact: Vec<_> = rules.iter().filter_map(DestinationRule::exact).collect();
        // Past the limit, web sites go first, since most of their clients can use the proxy.
        exact.sort_by_key(|(_, ports)| ports.len());
        let mut all = Self::default();
        for (host, ports) in exact {
            if all.targets.len() + 2 > MAX_SERVICES {
                tracing::warn!(
                    "over {MAX_SERVICES} addresses and ports are listed; from {host} on, only a program that obeys HTTPS_PROXY reaches them"
                );
                break;
            }
            let addresses = match host {
                Host::Domain(name) if name == "localhost" && ports.len() > 1 => continue,
                Host::Domain(name) if name == "localhost" => LOCALHOST.into(),
                Host::Domain(name) => vec![all.address_of(name).into()],
                Host::Ipv4(address) => vec![(*address).into()],
                Host::Ipv6(address) => vec![(*address).into()],
            };
            // To listen on such an address would take the port on every other.
            for address in addresses.into_iter().filter(|it: &IpAddr| !it.is_unspecified()) {
                let target = |&port| ((address, port).into(), format!("{host}:{port}"));
                all.targets.extend(ports.iter().map(target));
            }
        }
        all.targets.remove(&(Ipv4Addr::LOCALHOST, gateway_port).into());
        all
    }

    fn address_of(&mut self, name: &str) -> Ipv4Addr {
        let next = BEFORE_NAMES.to_bits() + self.names.len() as u32 + 1;
        *self.names.entry(name.into()).or_insert(next.into())
    }

    /// Gives the text of `/etc/hosts`, in which a listed name has no address but ours.
    pub(crate) fn hosts_file(&self, usual: &str) -> String {
        let is_other = |word: &&str| !self.names.contains_key(&word.to_ascii_lowercase());
        let others = usual.lines().filter_map(|line| {
            let words = line.split('#').next()?.split_whitespace().filter(is_other);
            Some(words.collect::<Vec<_>>()).filter(|it| it.len() > 1).map(|it| it.join(" ") + "\n")
        });
        let ours = self.names.iter().map(|(name, address)| format!("{address} {name}\n"));
        others.chain(ours).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(rules: impl IntoIterator<Item = impl AsRef<str>>) -> Services {
        Services::for_rules(
            &Vec::from_iter(rules.into_iter().map(|it| it.as_ref().parse().unwrap())),
            9,
        )
    }

    #[test]
    fn only_an_exact_rule_gets_an_address() {
        let all = of("a.test *.b.test localhost localhost:5 0.0.0.0:6 127.0.0.1:9".split(' '));
        let targets = Vec::from_iter(all.targets.iter().map(|(at, to)| format!("{at} {to}")));
        let expected = "127.0.0.1:5 localhost:5,127.77.0.1:80 a.test:80,127.77.0.1:443 a.test:443,\
            [::1]:5 localhost:5";
        assert_eq!(targets.join(","), expected);
        let hosts =
            all.hosts_file("# note\r\n127.0.0.1\tlocalhost A.test # too\r\n10.0.0.1 a.test");
        assert_eq!(hosts, "127.0.0.1 localhost\n127.77.0.1 a.test\n");
    }

    #[test]
    fn a_long_list_of_sites_leaves_room_for_a_database() {
        let all = of((0..500).map(|it| format!("{it}.test")).chain(["127.0.0.1:5432".into()]));
        assert!(all.targets.len() <= MAX_SERVICES);
        assert!(all.targets.values().any(|target| target == "127.0.0.1:5432"));
    }
}
