//! Keys that another parser could take for one that we read.

/// Whether some parser could take `written` for an ASCII `name`: by folding case, or stopping at a NUL.
#[inline]
pub fn reads_as(written: &str, name: &str) -> bool {
    let fold = |letter: char| match letter {
        'ſ' => 's',
        '\u{212a}' => 'k',
        'ı' | 'İ' => 'i',
        letter => letter.to_ascii_lowercase(),
    };
    let read = written.chars().take_while(|&letter| letter != '\0');
    written.len() >= name.len() && read.map(fold).eq(name.chars().map(fold))
}

#[derive(Debug, thiserror::Error)]
#[error("another spelling of `{0}`")]
pub struct Respelt(&'static str);

/// The name that a key could stand for, though it is none of `names`.
#[inline]
pub fn respelt(key: &str, names: &[&'static str]) -> Option<Respelt> {
    // Under this key, a peer's `serde_json::Value` reads a string as the whole object.
    let unwrapped = key == "$serde_json::private::RawValue";
    names.iter().find(|name| unwrapped || reads_as(key, name)).map(|name| Respelt(name))
}
