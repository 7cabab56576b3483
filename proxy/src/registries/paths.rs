//! Which addresses only download a package or its index, by each protocol's own layout.

use percent_encoding::percent_decode_str;
use url::Url;

use super::GoModules;
use crate::policy::{Protocol, Registry};

/// The longest path below a registry, in bytes. A path can carry this much data to the registry.
const MAX_PATH: usize = 512;
const PYTHON_ARCHIVES: [&str; 7] =
    [".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".egg"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    /// The address is no package's.
    Other,
    /// It would make Go's registry call a server that is not known.
    UnknownModule,
    Download,
}

pub(crate) fn judge(url: &Url, registries: &[Registry], modules: &GoModules) -> Verdict {
    let verdicts = registries.iter().flat_map(|registry| {
        let protocols =
            Protocol::ALL.into_iter().filter(|&it| registry.protocol.is_none_or(|own| own == it));
        protocols.filter_map(|protocol| {
            let below = |prefix: &Url| path_below(url, prefix);
            let Some(path) = below(&registry.url) else {
                // A Python index keeps its files beside its `simple` folder.
                let path = below(&scope(&registry.url)).filter(|_| protocol == Protocol::Pip)?;
                let steps = Vec::from_iter(path.split('/'));
                let is_beside = is_python_file(&steps)
                    || matches!(*steps, ["pypi", _, "json"] | ["pypi", _, _, "json"]);
                return (is_beside && !is_go(&steps)).then_some(Verdict::Download);
            };
            let steps = Vec::from_iter(path.split('/'));
            // A registry of several protocols must not take a module's archive for Python's.
            let is_download = match protocol {
                Protocol::Go => return Some(go(&steps, registries, modules)),
                _ if is_go(&steps) => false,
                Protocol::Npm => npm(&steps),
                Protocol::Pip => pip(&steps),
                Protocol::Cargo => cargo(&steps),
                Protocol::Maven => maven(&steps),
                Protocol::Bundler => bundler(&steps),
            };
            is_download.then_some(Verdict::Download)
        })
    });
    verdicts.max().unwrap_or(Verdict::Other)
}

/// The prefix that holds both an index and its files, and for which a login holds.
pub(super) fn scope(index: &Url) -> Url {
    let is_index = ["/simple/", "/+simple/", "/index/"].iter().any(|it| index.path().ends_with(it));
    index.join("..").ok().filter(|_| is_index).unwrap_or_else(|| index.clone())
}

/// The decoded path of `url` below `prefix`, if no server could read it as another path.
fn path_below(url: &Url, prefix: &Url) -> Option<String> {
    let rest = url.as_str().strip_prefix(prefix.as_str()).filter(|it| it.len() <= MAX_PATH)?;
    let path = percent_decode_str(rest).decode_utf8().ok()?;
    let is_plain = path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-~+@!=".contains(it));
    let is_step = |step: &str| !step.trim_matches('.').is_empty();
    (is_plain && path.split_terminator('/').all(is_step)).then(|| path.into())
}

fn is_name(step: &str) -> bool {
    step.starts_with(|it: char| it.is_ascii_alphanumeric())
}

fn npm(steps: &[&str]) -> bool {
    fn after_name<'a>(steps: &'a [&'a str]) -> Option<&'a [&'a str]> {
        match steps {
            [scope, _, rest @ ..] if scope.starts_with('@') => Some(rest),
            [name, rest @ ..] if is_name(name) => Some(rest),
            _ => None,
        }
    }
    match steps {
        // Corepack checks signatures with these keys.
        ["-", "npm", "v1", "keys"] => true,
        ["-", "package", name @ .., "dist-tags"] => matches!(after_name(name), Some([])),
        // GitHub's registry keeps its archives here.
        ["download", scope, _, _, _] if scope.starts_with('@') => true,
        _ => match after_name(steps) {
            Some([]) => true,
            Some([version]) => is_name(version),
            Some(["-", .., file]) => file.ends_with(".tgz"),
            _ => false,
        },
    }
}

fn pip(steps: &[&str]) -> bool {
    match steps.strip_prefix(&["simple"]).unwrap_or(steps) {
        [""] => true,
        [name] | [name, ""] if is_name(name) => true,
        _ => is_python_file(steps),
    }
}

fn is_python_file(steps: &[&str]) -> bool {
    let file = steps.last().map(|it| it.trim_end_matches(".metadata")).unwrap_or_default();
    file.contains('-') && PYTHON_ARCHIVES.iter().any(|ending| file.ends_with(ending))
}

fn cargo(steps: &[&str]) -> bool {
    match steps.strip_prefix(&["api", "v1", "crates"]).unwrap_or(steps) {
        ["config.json"] | ["1" | "2", _] | ["3", _, _] => true,
        [_, version, "download"] if version.starts_with(|it: char| it.is_ascii_digit()) => true,
        [.., file] if file.ends_with(".crate") => true,
        [first, second, name] => name.get(..2) == Some(first) && name.get(2..4) == Some(second),
        _ => false,
    }
}

fn maven(steps: &[&str]) -> bool {
    match steps {
        ["archetype-catalog.xml"] | [".meta", "prefixes.txt"] => true,
        [_, .., file] if file.starts_with("maven-metadata.xml") => true,
        [_, .., artifact, version, file] => {
            let start = format!("{artifact}-{}", version.trim_end_matches("SNAPSHOT"));
            file.strip_prefix(&start).is_some_and(|rest| rest.contains('.'))
        }
        _ => false,
    }
}

fn bundler(steps: &[&str]) -> bool {
    match steps {
        ["versions" | "names"] | ["info", _] => true,
        ["gems", file] => file.ends_with(".gem"),
        ["quick", "Marshal.4.8", file] => file.ends_with(".gemspec.rz"),
        [file] => file.ends_with("specs.4.8.gz"),
        _ => false,
    }
}

fn is_go(steps: &[&str]) -> bool {
    matches!(steps, [.., "@v", _] | [.., "@latest"] | ["sumdb", _, ..])
        || matches!(steps, ["lookup", .., last] if last.contains('@'))
}

fn go(steps: &[&str], registries: &[Registry], modules: &GoModules) -> Verdict {
    let module = match steps {
        // A registry may pass requests on to a database of checksums, which must be listed too.
        ["sumdb", name, rest @ ..]
            if registries.iter().any(|it| it.url.host_str() == Some(name)) =>
        {
            return go(rest, &[], modules);
        }
        ["sumdb", ..] => return Verdict::UnknownModule,
        [module @ .., "@v", _] | [module @ .., "@latest"] => module.join("/"),
        ["supported" | "latest"] | ["tile", _, _, _, ..] => return Verdict::Download,
        ["lookup", module @ ..] => module.join("/").split('@').next().unwrap_or_default().into(),
        _ => return Verdict::Other,
    };
    if modules.allows(&module) { Verdict::Download } else { Verdict::UnknownModule }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(registry: &str, address: &str) -> Verdict {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("go.sum"), "own.example/Tool v1.0.0/go.mod h1:x\n")
            .unwrap();
        let registries = [registry.parse().unwrap(), "go+https://sums.example".parse().unwrap()];
        let url = registries.first().map(|it: &Registry| it.url.join(address).unwrap()).unwrap();
        judge(&url, &registries, &GoModules::of(project.path()))
    }

    #[test]
    fn each_protocol_passes_its_own_downloads_and_nothing_else() {
        let layouts = [
            (
                "npm",
                "a @s%2fa @s/a a/latest a/-/a-1.0.0.tgz @s%2Fa/-/1.0.0/a-1.0.0.tgz",
                "-/whoami -/npm/v1/tokens _session a/-rev/1",
            ),
            (
                "pip",
                "a/ a ../files/a/1/a-1-py3-none-any.whl.metadata ../pypi/a/json",
                "../account a/b/ ../x.zip",
            ),
            (
                "cargo",
                "config.json 1/a 3/a/abc se/rd/serde api/v1/crates/a/1.0.0/download",
                "api/v1/crates/a/owners ab/cd/serde",
            ),
            (
                "maven",
                "org/a/1.0/a-1.0.pom.sha1 org/a/maven-metadata.xml org/a/1-SNAPSHOT/a-1-2.3-4.jar",
                "org/a/ org/a/1.0/b-1.0.jar",
            ),
            (
                "bundler",
                "versions info/a gems/a-1.gem quick/Marshal.4.8/a-1.gemspec.rz",
                "api/v1/api_key",
            ),
            (
                "go",
                "github.com/!a/b/@v/list own.example/!tool/@v/v1.0.0.zip sumdb/sums.example/latest lookup/github.com/a/b@v1",
                "a/b",
            ),
        ];
        let escapes = "/api/v1/user/repos ..%2f..%2fa a%2f..%2f..%2fb ..;/a %252e%252e/a a%5c..%5cb a?write=true a//b";
        for (protocol, downloads, others) in layouts {
            for registry in [
                format!("{protocol}+https://r.example/p/simple"),
                "https://r.example/p/simple".into(),
            ] {
                for address in downloads.split(' ') {
                    assert_eq!(
                        verdict(&registry, address),
                        Verdict::Download,
                        "{registry} {address}"
                    );
                }
                let others = others.split(' ').filter(|_| registry.starts_with(protocol));
                for address in others.chain(escapes.split(' ')) {
                    assert_eq!(verdict(&registry, address), Verdict::Other, "{registry} {address}");
                }
            }
        }
        assert_eq!(verdict("npm+https://r.example", &"a".repeat(MAX_PATH + 1)), Verdict::Other);
    }

    #[test]
    fn go_is_not_sent_to_a_server_of_the_agents_choice() {
        let addresses = "x.example/data/@v/v1-0.zip x.example/@latest lookup/x.example@v1 \
            github.com.x.example/a/@v/list own.example/data/@v/list sumdb/x.example/latest \
            sumdb/sums.example/lookup/x.example/data@v1";
        for registry in ["go+https://r.example", "https://r.example"] {
            for address in addresses.split(' ') {
                assert_eq!(verdict(registry, address), Verdict::UnknownModule, "{address}");
            }
        }
    }
}
