//! Changes values in `config.json`, and leaves the rest as its author wrote it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use ringclaw_proxy::Home;
use ringclaw_proxy::config::{Document, Problem};
use tempfile::NamedTempFile;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unwritten {
    #[error(transparent)]
    Invalid(#[from] Problem),
    #[error("cannot write config.json: {0}")]
    Io(#[from] io::Error),
}

/// The settings as they are written. Keys match as they do when the file is read.
pub(crate) struct Settings(CstObject);

/// A setting without the spaces around it. An empty one is unset.
pub(crate) fn setting(value: Option<String>) -> Option<String> {
    value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Changes the file as it is now, unless `read` refuses it before or after the change.
pub(crate) fn edit<T>(
    home: &Home,
    read: impl Fn(Document) -> Result<T, Problem>,
    change: impl FnOnce(&Settings, &T),
) -> Result<(), Unwritten> {
    // Held to the end, so that two writers cannot lose each other's change.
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
    let mut new = draft_of(path)?;
    if let Ok(old) = fs::metadata(path) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    Ok(new.persist(path).map(drop)?)
}

/// The draft has the file's name in its own, since that is how a sandbox knows to hide it too.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let prefix = format!(".{}.", path.file_name().unwrap_or_default().display());
    NamedTempFile::with_prefix_in(prefix, path.parent().unwrap_or(path))
}

impl Settings {
    pub(crate) fn section(&self, key: &str) -> Self {
        Self(self.entry(key).object_value_or_set())
    }

    /// A section that is there already.
    pub(crate) fn get(&self, key: &str) -> Option<Self> {
        self.find(key)?.value()?.as_object().map(Self)
    }

    /// The section with this `id` in a list of them.
    pub(crate) fn item(&self, key: &str, id: &str) -> Option<Self> {
        let items = self.find(key)?.value()?.as_array()?.elements();
        let id_of = |item: &Self| item.find("id")?.value()?.as_string_lit()?.decoded_value().ok();
        let mut items = items.into_iter().filter_map(|item| item.as_object().map(Self));
        items.find(|item| id_of(item).is_some_and(|its| its.trim().eq_ignore_ascii_case(id)))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        let value = self.find(key).and_then(|entry| entry.value());
        value.is_some_and(|value| value.as_null_keyword().is_none())
    }

    pub(crate) fn set(&self, key: &str, value: impl Into<CstInputValue>) {
        self.entry(key).set_value(value.into());
    }

    pub(crate) fn remove(&self, key: &str) {
        self.find(key).into_iter().for_each(CstObjectProp::remove);
    }

    /// Adds to a list, which may have been written as a single value.
    pub(crate) fn push(&self, key: &str, item: &str) {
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::Config;
    use crate::channels::ringcentral::{Person, allow_guest};

    fn guests(home: &Home) -> Vec<Person> {
        Config::load(home).unwrap().ringcentral.unwrap().chat_user_allow.remove("7").unwrap()
    }

    #[test]
    fn comments_line_ends_the_mode_and_a_link_survive() {
        let folder = tempfile::tempdir().unwrap();
        let (home, real) = (Home::at(folder.path()), folder.path().join("real.json"));
        let text = |list| {
            format!(
                "\u{feff}{{\r\n  // Mine.\r\n  odd: 1,\r\n  RingCentral: {{ chat_user_allow: \
                 {{ '7': [{list}] }} }}, /* Too. */\r\n}}\r\n"
            )
        };
        fs::write(&real, text("1")).unwrap();
        fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
        symlink(&real, home.config()).unwrap();
        for _ in 0..2 {
            allow_guest(&home, "7", "a@example.com").unwrap();
        }
        assert_eq!(fs::read_to_string(&real).unwrap(), text("1, \"a@example.com\""));
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(home.config().is_symlink());
    }

    #[test]
    fn a_draft_is_named_for_the_file_that_it_replaces() {
        let folder = tempfile::tempdir().unwrap();
        let draft = draft_of(&folder.path().join("mine.jsonc")).unwrap();
        let name = draft.path().strip_prefix(&folder).unwrap();
        assert!(name.to_string_lossy().starts_with(".mine.jsonc."), "{name:?}");
    }

    #[test]
    fn a_list_grows_however_it_was_written() {
        for (written, before) in [("null", 0), ("{}", 0), ("{'7': 1}", 1), ("{' 7 ': '1',}", 1)] {
            let folder = tempfile::tempdir().unwrap();
            let home = Home::at(folder.path());
            fs::write(home.config(), format!("{{ringcentral: {{chat_user_allow: {written}}}}}"))
                .unwrap();
            allow_guest(&home, "7", "2").unwrap();
            let all = ["1", "2"].map(|id| Person::Id(id.into()));
            assert_eq!(guests(&home), all[1 - before..], "{written}");
        }
    }

    #[test]
    fn a_broken_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        fs::write(home.config(), "{ringcentral: ").unwrap();
        assert!(allow_guest(&home, "7", "2").is_err());
        assert_eq!(fs::read_to_string(home.config()).unwrap(), "{ringcentral: ");
    }

    /// It runs itself as the writer, and kills that as soon as anything in the home changes.
    #[test]
    fn a_killed_writer_leaves_the_old_file_or_the_new() {
        const WRITER: &str = "RINGCLAW_TEST_WRITER_HOME";
        if let Some(home) = std::env::var_os(WRITER) {
            eprintln!("ready");
            return allow_guest(&Home::at(Path::new(&home)), "7", "2").unwrap();
        }
        let text = |list| {
            let padding = "x".repeat(1 << 18);
            format!("/* {padding} */ {{ringcentral: {{chat_user_allow: {{'7': [{list}]}}}}}}")
        };
        let (old, new) = (text("1"), text("1, \"2\""));
        for delay in 0..20 {
            let folder = tempfile::tempdir().unwrap();
            let config = Home::at(folder.path()).config();
            fs::write(&config, &old).unwrap();
            let mut writer = Command::new(std::env::current_exe().unwrap())
                .args(["a_killed_writer", "--nocapture"])
                .env(WRITER, folder.path())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            let mut said = BufReader::new(writer.stderr.take().unwrap()).lines();
            assert_eq!(said.next().unwrap().unwrap(), "ready");
            let untouched = || {
                fs::read_dir(&folder).unwrap().count() == 1
                    && config.metadata().unwrap().len() == old.len() as u64
            };
            while untouched() {
                assert!(
                    writer.try_wait().unwrap().is_none() || !untouched(),
                    "nothing was written"
                );
            }
            (0..delay * 20).for_each(|_| _ = untouched());
            writer.kill().unwrap();
            writer.wait().unwrap();
            let left = fs::read_to_string(&config).unwrap();
            assert!(left == old || left == new, "{} bytes were left", left.len());
        }
    }
}
