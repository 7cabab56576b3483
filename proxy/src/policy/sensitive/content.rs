//! Secrets by content: a private key, a token, or a URL with a password.

use memchr::memmem::{find, find_iter};

use super::{lists, tokens};

/// How far a key's body may be from its header, and how long a URL's user and password may be.
const MAX_REACH: usize = 512;
/// This many characters of base64 after a header are a key, and not source that names the header.
const MIN_BODY: usize = 32;
/// A password that has only these words in it is a dummy.
pub(super) const DUMMY_WORDS: &str = "password passwd pass pwd pw word secret token key api access \
    auth username user name my your the some here goes a an new db app proxy oauth basic personal \
    example sample dummy fake test testing demo changeme change me redacted hidden placeholder \
    admin root guest postgres mysql dev foo bar baz x 1 2 3 4 5 6";
const PUBLIC_BLOCKS: &str = "CERTIFICATE REQUEST CRL PARAMETERS PKCS7 PUBLIC";

/// Whether some text, or a whole file, has a secret anywhere in it. The time is linear in its size.
pub(crate) fn holds_secret(content: &[u8]) -> bool {
    if let [0xff, 0xfe, wide @ ..] | [0xfe, 0xff, wide @ ..] = content {
        // Windows tools write UTF-16, in which each ASCII character has a zero beside it.
        return text_holds_secret(&Vec::from_iter(wide.iter().copied().filter(|&it| it != 0)));
    }
    is_binary_key(content) || text_holds_secret(content)
}

fn text_holds_secret(text: &[u8]) -> bool {
    text.starts_with(b"PuTTY-User-Key-File-")
        || blocks(text).any(|(at, label, rest)| is_private_block(at, label, rest))
        || find_iter(text, b"://").any(|at| has_password(near(text, at + 3)))
        || tokens::holds_token(text)
}

/// Whether a key's file has only certificates, public keys and the like.
pub(super) fn is_public_key(content: &[u8]) -> bool {
    let is_public = |(_, label, _): (_, &[u8], _)| {
        String::from_utf8_lossy(label).split(' ').any(|word| lists(PUBLIC_BLOCKS, word))
    };
    let is_ssh = ["ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"].map(str::as_bytes);
    (blocks(content).next().is_some() || is_ssh.iter().any(|start| content.starts_with(start)))
        && blocks(content).all(is_public)
}

fn near(text: &[u8], from: usize) -> &[u8] {
    text.get(from..text.len().min(from + MAX_REACH)).unwrap_or_default()
}

/// Gives each PEM header's place, its label, and what follows it.
fn blocks(text: &[u8]) -> impl Iterator<Item = (usize, &[u8], &[u8])> {
    let starts = find_iter(text, b"----BEGIN ").chain(find_iter(text, b"---- BEGIN "));
    starts.filter_map(|at| {
        let rest = near(text, at + 10);
        let (label, rest) = rest.split_at_checked(find(rest, b"----")?)?;
        Some((at, label, rest.get(4..)?))
    })
}

fn is_private_block(at: usize, label: &[u8], rest: &[u8]) -> bool {
    let body = find(rest, b"----").and_then(|end| rest.get(..end)).unwrap_or(rest);
    let mut runs = body.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    let kinds = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase];
    let is_key = |run: &[u8]| run.len() >= MIN_BODY && kinds.iter().all(|it| run.iter().any(it));
    let is_private =
        [&b"PRIVATE KEY"[..], b"Static key"].iter().any(|it| find(label, it).is_some());
    // A file that starts with the header is a key, whatever follows.
    is_private && (at <= 1 || runs.any(is_key))
}

/// Knows PKCS #1, #8 and #12 and SEC 1 by the version that they start with, and Java's key stores.
fn is_binary_key(content: &[u8]) -> bool {
    match content {
        [0x30, 0x82, _, _, rest @ ..] | [0x30, 0x81, _, rest @ ..] | [0x30, ..=0x7f, rest @ ..] => {
            matches!(rest, [2, 1, 0, 2 | 0x30, ..] | [2, 1, 1, 4, ..] | [2, 1, 3, 0x30, ..])
        }
        _ => content.starts_with(&[0xfe, 0xed, 0xfe, 0xed]),
    }
}

/// `url` is what follows a `://`.
fn has_password(url: &[u8]) -> bool {
    let mut parts = url.split(|byte| !byte.is_ascii_graphic() || b"/\"'`\\,".contains(byte));
    let authority = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let login = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
    login.is_some_and(|(user, password)| password != user && !stands_in(password))
}

/// Whether a password is a variable, a pattern or an obvious dummy.
fn stands_in(password: &str) -> bool {
    let has = |marks: &[&str]| marks.iter().any(|mark| password.contains(mark));
    let is_variable = password.starts_with(['$', '[', '(', ':', '@'])
        || has(&["{", "}", "<", "$(", "%(", "%s", "%v", "**", "..", "]"])
        || password.chars().all(|it| it.is_ascii_uppercase() || "_-%".contains(it));
    let letters = password.to_lowercase().replace(['_', '-'], "");
    // Each place that a run of dummy words reaches is a place where the next may start.
    let mut reached = std::collections::BTreeSet::from([0]);
    while let Some(rest) = reached.pop_first().and_then(|at| letters.get(at..)) {
        if rest.is_empty() {
            return true;
        }
        let words = DUMMY_WORDS.split_ascii_whitespace().filter(|word| rest.starts_with(word));
        reached.extend(words.map(|word| letters.len() - rest.len() + word.len()));
    }
    is_variable || password.len() < 4
}
