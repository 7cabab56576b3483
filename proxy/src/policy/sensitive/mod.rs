//! What is secret, and what runs unasked.
//!
//! A file is secret by its name, by its folder or by its content. The lists follow those of secret
//! scanners such as gitleaks and shhgit, and the places where tools keep their own logins.

mod content;
mod names;
mod stores;
#[cfg(test)]
mod tests;
mod tokens;
mod unasked;

use std::hash::Hash;

pub(crate) use self::content::holds_secret;
pub use self::names::has_secret_name;
pub use self::stores::store_around;
pub(crate) use self::stores::store_opened_by;
pub use self::unasked::{REPOSITORY_FILES, Runs, Unasked};

/// Whether a file is secret in any way. `path` starts at the top of a project or a home.
pub fn is_secret(path: &[u8], content: &[u8]) -> bool {
    has_secret_name(path)
        || (names::is_key_file(path) && !content::is_public_key(content))
        || holds_secret(content)
}

/// Changes with the lists, so that nothing which older lists let through is used again.
pub(crate) fn fingerprint() -> impl Hash {
    (names::LISTS, stores::FOLDERS, stores::FILES, tokens::FORMS, content::DUMMY_WORDS)
}

/// Whether a list, which has white space between its words, has this one.
fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
