//! The operator's logins to their registries, from their package managers' own settings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;
use toml::Table;
use url::{Host, Url};

use super::user_settings::{UserSettings, addresses, read};
use super::{maven, paths};
use crate::policy::{Protocol, Registry};

/// The variables whose addresses can hold a login, by how their names begin.
const ADDRESS_VARIABLES: [&str; 4] = ["PIP_", "UV_", "GOPROXY", "NPM_CONFIG_"];

#[derive(Default)]
pub(crate) struct Logins(Vec<Login>);

struct Login {
    prefix: Url,
    authorization: HeaderValue,
}

impl Logins {
    pub(crate) fn of(user: &UserSettings) -> Self {
        let sources =
            [netrc(user), in_addresses(user), bundler(user), maven(user), cargo(user), npm(user)];
        Self(sources.into_iter().flatten().collect())
    }

    /// The `Authorization` header of the closest prefix.
    pub(crate) fn for_url(&self, url: &Url) -> Option<&HeaderValue> {
        let covering = self.0.iter().filter(|it| url.as_str().starts_with(it.prefix.as_str()));
        covering.max_by_key(|it| it.prefix.as_str().len()).map(|it| &it.authorization)
    }
}

impl Login {
    fn new(address: &str, authorization: &str) -> Option<Self> {
        let registry = Registry::at(None, address.trim_start_matches("sparse+").parse().ok()?)?;
        let mut authorization = HeaderValue::try_from(authorization).ok()?;
        authorization.set_sensitive(true);
        Some(Self { prefix: paths::scope(&registry.url), authorization })
    }

    /// Some settings name no scheme, and hold for whichever the registry has.
    fn at_either_scheme(place: &str, authorization: &str) -> impl Iterator<Item = Self> + use<> {
        let logins =
            ["https", "http"].map(|it| Self::new(&format!("{it}://{place}"), authorization));
        logins.into_iter().flatten()
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn npm(user: &UserSettings) -> Vec<Login> {
    let text = read(&user.npm()).unwrap_or_default();
    let settings = Vec::from_iter(text.lines().filter_map(|line| {
        let (key, value) = line.trim().strip_prefix("//")?.split_once('=')?;
        let value = value.split_whitespace().next()?.trim_matches(['"', '\'']);
        Some((key.trim().rsplit_once(':')?, user.expand(value, "${")?))
    }));
    let logins = settings.iter().filter_map(|((place, key), value)| {
        let authorization = match *key {
            "_authToken" => format!("Bearer {value}"),
            "_auth" => format!("Basic {value}"),
            "_password" => {
                let (_, name) = settings.iter().find(|(key, _)| *key == (place, "username"))?;
                basic(name, &String::from_utf8(STANDARD.decode(value).ok()?).ok()?)
            }
            _ => return None,
        };
        Some(Login::at_either_scheme(place, &authorization))
    });
    logins.flatten().collect()
}

fn in_addresses(user: &UserSettings) -> Vec<Login> {
    let files =
        user.pip().into_iter().rev().chain([user.uv(), user.npm(), user.home.join(".gemrc")]);
    let is_listed =
        |name: &str| ADDRESS_VARIABLES.iter().any(|it| name.to_uppercase().starts_with(it));
    let variables = user.variables.iter().filter(|(name, _)| is_listed(name));
    let texts =
        Vec::from_iter(files.filter_map(|it| read(&it)).chain(variables.map(|it| it.1.clone())));
    let lines =
        texts.iter().flat_map(|it| it.lines()).filter(|it| !it.trim().starts_with(['#', ';']));
    let signed =
        lines.flat_map(addresses).filter(|it| !it.username().is_empty() || it.password().is_some());
    let login = |url: Url| {
        let [name, password] = [url.username(), url.password().unwrap_or_default()].map(decoded);
        Login::new(url.as_str(), &basic(&name, &password))
    };
    signed.filter_map(login).collect()
}

/// A `default` entry is passed over, since it would sign in everywhere.
fn netrc(user: &UserSettings) -> Vec<Login> {
    let text = read(&user.netrc()).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.trim().starts_with('#'));
    let words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));
    let words = Vec::from_iter(words.take_while(|&word| word != "default"));
    let logins = words.split(|&word| word == "machine").filter_map(|entry| {
        let (host, fields) = entry.split_first()?;
        let field =
            |name| fields.as_chunks().0.iter().find(|[key, _]| *key == name).map(|[_, it]| *it);
        Login::new(&format!("https://{host}"), &basic(field("login")?, field("password")?))
    });
    logins.collect()
}

/// Bundler names a host `BUNDLE_GEMS__EXAMPLE__COM`, in its file and in a variable.
fn bundler(user: &UserSettings) -> Vec<Login> {
    let text = read(&user.bundler()).unwrap_or_default();
    let in_file = text.lines().filter_map(|line| line.split_once(": "));
    let all = in_file.chain(user.variables.iter().map(|(name, value)| (&**name, &**value)));
    let logins = all.filter_map(|(key, value)| {
        let place = key
            .strip_prefix("BUNDLE_")
            .filter(|it| it.contains("__") && !it.starts_with("MIRROR__"))?;
        let place = place.to_lowercase().replace("___", "-").replace("__", ".");
        let value = value.trim().trim_matches(['"', '\'']);
        let (name, password) = value.split_once(':').unwrap_or((value, ""));
        let address = if place.contains("://") { place } else { format!("https://{place}") };
        Login::new(&address, &basic(&decoded(name), &decoded(password)))
    });
    logins.collect()
}

fn maven(user: &UserSettings) -> Vec<Login> {
    let logins = maven::logins(&read(&user.maven()).unwrap_or_default());
    let login = |fields: [String; 3]| {
        let [url, name, password] = fields.map(|field| user.expand(&field, "${env."));
        Login::new(&url?, &basic(&name?, &password?))
    };
    logins.into_iter().filter_map(login).collect()
}

fn cargo(user: &UserSettings) -> Vec<Login> {
    let tables =
        ["credentials.toml", "credentials", "config.toml"].map(|file| cargo_registries(user, file));
    let login = |(name, registry): (String, Registry)| {
        let variable = format!("CARGO_REGISTRIES_{}_TOKEN", name.to_uppercase().replace('-', "_"));
        let saved = || tables.iter().find_map(|it| it.get(&name)?.get("token")?.as_str());
        Login::new(
            registry.url.as_str(),
            user.variables.get(&variable).map(|it| &**it).or_else(saved)?,
        )
    };
    named_by_cargo(user).into_iter().filter_map(login).collect()
}

fn cargo_registries(user: &UserSettings, file: &str) -> Table {
    let table = read(&user.cargo(file)).and_then(|text| text.parse::<Table>().ok());
    table.and_then(|mut it| it.remove("registries")?.try_into().ok()).unwrap_or_default()
}

/// The registries to which the user has signed npm or Bundler in. Often only a project names them.
pub(super) fn signed_in(user: &UserSettings) -> Vec<Registry> {
    let is_meant = |it: &Login| match it.prefix.host() {
        Some(Host::Ipv4(address)) if address.is_loopback() => true,
        Some(Host::Domain("localhost")) => true,
        _ => it.prefix.scheme() == "https",
    };
    let all = [(Protocol::Npm, npm(user)), (Protocol::Bundler, bundler(user))];
    let all = all.into_iter().flat_map(|(protocol, logins)| {
        logins
            .into_iter()
            .filter(is_meant)
            .filter_map(move |it| Registry::at(Some(protocol), it.prefix))
    });
    all.collect()
}

/// The registries in cargo's config that it reads over HTTP, with their names.
pub(super) fn named_by_cargo(user: &UserSettings) -> Vec<(String, Registry)> {
    let registries =
        cargo_registries(user, "config.toml").into_iter().filter_map(|(name, table)| {
            let index = table.get("index")?.as_str()?.strip_prefix("sparse+")?;
            Some((name, Registry::at(Some(Protocol::Cargo), index.parse().ok()?)?))
        });
    registries.collect()
}

#[test]
fn each_package_managers_login_holds_for_its_own_registry_alone() {
    let home = tempfile::tempdir().unwrap();
    let files = [
        (
            ".npmrc",
            "\u{feff}//n.example/a/:_authToken = \"${T}\"\r\n//n.example/b/:username=u\n//n.example/b/:_password=cA==\n;//n.example/:_authToken=old\n//n.example/c/:_authToken=${UNSET}",
        ),
        (
            ".pip/pip.conf",
            "[global]\nextra-index-url =\n  https://u:%70@p.example/a/simple\n# https://u:old@p.example/",
        ),
        (".netrc", "machine g.example\n login u password p\ndefault login all password where"),
        (".bundle/config", "---\nBUNDLE_MY___GEMS__EXAMPLE: \"u:p\""),
        (".cargo/config.toml", "registries.my-own.index = 'sparse+https://c.example/a/index/'"),
        (".cargo/credentials.toml", "registries.my-own.token = 'Bearer t'"),
        (
            ".m2/settings.xml",
            "<settings xmlns='x'><servers><server><id>m</id><username>u</username><password>${env.P}</password></server></servers><mirrors><mirror><id>m</id><url>https://m.example/a</url></mirror></mirrors></settings>",
        ),
    ];
    for (name, text) in files {
        let file = home.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let variables =
        [("T", "t"), ("P", "p")].map(|(name, value)| (name.into(), value.into())).into();
    let user = UserSettings { home: home.path().into(), variables };
    let (logins, known) = (Logins::of(&user), signed_in(&user));
    let known = Vec::from_iter(known.iter().map(Registry::to_string)).join(" ");
    assert_eq!(
        known,
        "npm+https://n.example/a/ npm+https://n.example/b/ bundler+https://my-gems.example/"
    );
    let expected = [
        (Some("Bearer t"), "n.example/a/x c.example/a/v1/crates/x"),
        (
            Some("Basic dTpw"),
            "n.example/b/x p.example/a/files/x g.example/x my-gems.example/x m.example/a/x",
        ),
        (
            None,
            "n.example/ab n.example/c/x n.example:8443/a/x p.example/b g.example.org/x m.example/b",
        ),
    ];
    for (authorization, places) in expected {
        for place in places.split(' ') {
            let found = logins.for_url(&format!("https://{place}").parse().unwrap());
            assert_eq!(found.map(|it| it.to_str().unwrap()), authorization, "{place}");
        }
    }
}
