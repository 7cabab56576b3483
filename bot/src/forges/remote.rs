//! A git remote's address, taken apart.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Error;

const SSH_PORT: u16 = 22;
/// A user's name is shorter than this, and a token that stands in its place is not.
const TOKEN_AS_NAME: usize = 40;

pub(super) struct Remote {
    /// In lower case.
    pub(super) host: String,
    pub(super) port: u16,
    /// At least an owner and a name, without `.git`.
    pub(super) path: Vec<String>,
    /// The address with no secret in it, if it is one of `http` or `https`.
    pub(super) web: Option<Url>,
    /// The token in the address, as it is written there.
    pub(super) login: Option<String>,
}

impl Remote {
    /// No error repeats the address, which may hold a login.
    pub(super) fn parse(address: &str) -> Result<Self, Error> {
        let url = as_url(address.trim()).ok_or_else(|| {
            let why = "the remote is a folder on this machine, so it has no pull requests";
            Error::Access(format!("{why}; point it at a forge with git remote set-url"))
        })?;
        Url::parse(&url).ok().and_then(Self::of).ok_or_else(|| {
            let forms = "https://HOST/OWNER/NAME or git@HOST:OWNER/NAME";
            Error::Access(format!("the remote's address names no forge; write it as {forms}"))
        })
    }

    fn of(mut url: Url) -> Option<Self> {
        let is_web = match url.scheme() {
            "http" | "https" => true,
            "ssh" | "git+ssh" | "ssh+git" | "git" => false,
            _ => return None,
        };
        let path = url.path().trim_end_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).split('/');
        let path = Vec::from_iter(path.filter(|step| !step.is_empty()).map(decoded));
        Some(Self {
            host: Host::parse(url.host_str()?).ok()?.to_string(),
            port: url.port_or_known_default().unwrap_or(SSH_PORT),
            path: (path.len() >= 2).then_some(path)?,
            login: if is_web { take_login(&mut url) } else { None },
            web: is_web.then_some(url),
        })
    }
}

pub(super) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Writes scp's form as a URL. A local path has none.
fn as_url(address: &str) -> Option<String> {
    if address.contains("://") {
        return (!address.starts_with("file://")).then(|| address.into());
    }
    let bracketed = address.split_once("]:").map(|(host, path)| (format!("{host}]"), path));
    let (host, path) = bracketed.or(address.split_once(':').map(|it| (it.0.into(), it.1)))?;
    (!host.contains('/')).then(|| format!("ssh://{host}/{path}"))
}

/// A plain user's name stays, since it tells a credential helper which login is meant.
fn take_login(url: &mut Url) -> Option<String> {
    let password = url.password().filter(|it| *it != "x-oauth-basic").map(String::from);
    _ = url.set_password(None);
    let name = Some(url.username().to_owned()).filter(|name| name.len() >= TOKEN_AS_NAME);
    if name.is_some() {
        _ = url.set_username("");
    }
    password.or(name)
}
