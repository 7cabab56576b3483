//! Changes values in `config.json`, and leaves the rest as its author wrote it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};

use super::{Document, Problem};
use crate::Home;
use crate::store::Draft;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, thiserror::Error)]
pub enum Unwritten {
    #[error(transparent)]
    Invalid(#[from] Problem),
    #[error("cannot write config.json: {0}")]
    Io(#[from] io::Error),
}

/// The settings as they are written. Keys match as they do when the file is read.
pub struct Settings(CstObject);

/// A setting without the spaces around it. An empty one is unset.
pub fn setting(value: Option<String>) -> Option<String> {
    value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Changes the file as it is now, unless `read` refuses it before or after the change.
pub fn edit<T>(
    home: &Home,
    read: impl Fn(Document) -> Result<T, Problem>,
    change: impl FnOnce(&Settings, &T),
) -> Result<(), Unwritten> {
    // The lock is held to the end, so that two writers cannot lose each other's change.
    let turn = File::open(home.path())?;
    turn.lock()?;
    let path = home.config();
    let before = read(Document::open(&path)?)?;
    let (path, old) = match path.try_exists()? {
        true => (path.canonicalize()?, fs::read_to_string(&path)?),
        false => (path, String::new()),
    };
    let mark = if old.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let root =
        CstRootNode::parse(old.trim_start_matches(BYTE_ORDER_MARK), &ParseOptions::default());
    let root = root.map_err(io::Error::other)?;
    change(&Settings(root.object_value_or_set()), &before);
    let new = format!("{mark}{root}");
    read(Document::parse(&path, &new)?)?;
    Ok(replace(&path, &new)?)
}

/// A new file has mode 0600.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let new = Draft::of(path)?;
    if let Ok(old) = fs::metadata(path) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        new.file().set_permissions(old.permissions())?;
    }
    new.file().write_all(text.as_bytes())?;
    new.commit().map(drop)
}

impl Settings {
    pub fn section(&self, key: &str) -> Self {
        Self(self.entry(key).object_value_or_set())
    }

    /// A section that is there already.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.find(key)?.value()?.as_object().map(Self)
    }

    /// The section with this `id` in a list of them.
    pub fn item(&self, key: &str, id: &str) -> Option<Self> {
        let items = self.find(key)?.value()?.as_array()?.elements();
        let id_of = |item: &Self| item.find("id")?.value()?.as_string_lit()?.decoded_value().ok();
        let mut items = items.into_iter().filter_map(|item| item.as_object().map(Self));
        items.find(|item| id_of(item).is_some_and(|its| its.trim().eq_ignore_ascii_case(id)))
    }

    pub fn has(&self, key: &str) -> bool {
        let value = self.find(key).and_then(|entry| entry.value());
        value.is_some_and(|value| value.as_null_keyword().is_none())
    }

    pub fn set(&self, key: &str, value: impl Into<CstInputValue>) {
        self.entry(key).set_value(value.into());
    }

    pub fn remove(&self, key: &str) {
        self.find(key).into_iter().for_each(CstObjectProp::remove);
    }

    /// Adds to a list, which may have been written as a single value.
    pub fn push(&self, key: &str, item: &str) {
        let entry = self.entry(key);
        let single = entry.value().and_then(|value| match value.as_string_lit() {
            Some(text) => text.decoded_value().ok(),
            None => value.as_number_lit().map(|number| number.to_string()),
        });
        let list = entry.array_value_or_set();
        for item in single.into_iter().chain([item.into()]) {
            list.append(item.into());
        }
    }

    fn entry(&self, key: &str) -> CstObjectProp {
        self.find(key).unwrap_or_else(|| self.0.append(key, CstInputValue::Null))
    }

    fn find(&self, key: &str) -> Option<CstObjectProp> {
        let named = |entry: &CstObjectProp| {
            entry.decoded_name().is_some_and(|name| name.trim().eq_ignore_ascii_case(key))
        };
        self.0.properties().into_iter().find(named)
    }
}
