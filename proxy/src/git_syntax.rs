//! Reads the text of a git config, as git does.

use std::iter;

/// Each setting's section and key, in lower case, and its value.
pub(crate) fn entries(text: &[u8]) -> Vec<(Vec<u8>, Vec<u8>, Vec<u8>)> {
    let (mut entries, mut section) = (Vec::new(), Vec::new());
    let mut bytes = text.iter().copied().filter(|&byte| byte != b'\r').peekable();
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    while let Some(first) = bytes.next() {
        let name = iter::from_fn(|| bytes.next_if(is_of_name));
        match first {
            b'#' | b';' => drop(bytes.find(|&byte| byte == b'\n')),
            b'[' => {
                section = name.collect::<Vec<_>>().to_ascii_lowercase();
                value(&mut bytes, b']');
            }
            _ if first.is_ascii_alphabetic() => {
                let key = iter::once(first).chain(name).collect::<Vec<_>>().to_ascii_lowercase();
                if bytes.find(|byte| b"=\n".contains(byte)) == Some(b'=') {
                    entries.push((section.clone(), key, value(&mut bytes, b'\n')));
                }
            }
            _ => {}
        }
    }
    entries
}

/// Reads up to an `end` that is neither quoted nor escaped.
fn value(bytes: &mut impl Iterator<Item = u8>, end: u8) -> Vec<u8> {
    let (mut value, mut length, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(byte) = bytes.next().filter(|&byte| is_quoted || byte != end) {
        match byte {
            b'#' | b';' if !is_quoted => {
                bytes.find(|&byte| byte == b'\n');
                break;
            }
            b' ' | b'\t' if !is_quoted => {
                value.extend((length > 0).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => value.extend(bytes.next().and_then(|escaped| match escaped {
                b'\n' => None,
                b'n' => Some(b'\n'),
                b't' => Some(b'\t'),
                b'b' => Some(8),
                other => Some(other),
            })),
            _ => value.push(byte),
        }
        length = value.len();
    }
    value.truncate(length);
    value
}
