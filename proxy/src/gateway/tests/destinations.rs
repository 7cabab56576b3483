//! Pure functions: nothing here is looked up or connected to.

use crate::policy::{DestinationRule, is_public, parse_host};

#[test]
fn a_rule_is_read_as_people_write_it() {
    for (written, clean) in [
        (" Example.COM. ", "example.com"),
        ("*.Example.com. : 8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("::1", "[::1]"),
        ("[::1]:8080", "[::1]:8080"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
    ] {
        let rule: DestinationRule = serde_json::from_value(written.into()).unwrap();
        assert_eq!(serde_json::to_value(&rule).unwrap(), clean);
        assert_eq!(clean.parse::<DestinationRule>().unwrap(), rule);
    }
    for (problem, rules) in [
        ("URL or a range", &["https://example.com", "10.0.0.0/8"][..]),
        ("no port", &["a.test:", "a.test:0", "a.test:65536"]),
        ("`*.` only", &["*", "*.", "*a.test", "a.*.test", "*.10.0.0.1"]),
        ("not a host name", &["", ".a.test", "a.test,b.test", "a b", "me@a.test"]),
        ("curly quote", &["“a.test”", "a–b.test"]),
    ] {
        for rule in rules {
            let error = rule.parse::<DestinationRule>().unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }
}

#[test]
fn a_rule_allows_its_hosts_and_ports_only() {
    for (rule, host, port, allowed) in [
        ("a.test", "A.test.", 443, true),
        ("a.test", "a.test", 80, true),
        ("a.test", "a.test", 22, false),
        ("a.test", "b.a.test", 443, false),
        ("a.test:22", "a.test", 22, true),
        ("a.test:22", "a.test", 443, false),
        ("*.a.test", "c.b.a.test", 443, true),
        ("*.a.test", "a.test", 443, false),
        ("*.a.test", "ba.test", 443, false),
        ("*.a.test", "b.a.test.other", 443, false),
    ] {
        let allows =
            rule.parse::<DestinationRule>().unwrap().allows(&parse_host(host).unwrap(), port);
        assert_eq!(allows, allowed, "{rule} {host}:{port}");
    }
}

#[test]
fn only_the_internet_is_public() {
    let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.32.0.0 223.255.255.255 2606:4700::1 \
        2001:4860::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1";
    let other = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.9.9.9 168.63.129.16 \
        169.254.169.254 172.31.0.1 192.0.0.192 192.0.2.1 192.168.0.1 198.19.0.1 224.0.0.1 \
        255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 \
        64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: fd00::1 fe80::1 fec0::1 ff02::1";
    for (addresses, expected) in [(public, true), (other, false)] {
        for address in addresses.split(' ') {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}
