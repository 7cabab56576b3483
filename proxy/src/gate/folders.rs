//! The folders that a client names, which a sandboxed agent may know by other paths.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Gate, Passed, ToAgent};
use crate::wire::{Frame, Id, Refusal};

const FURTHER: &str = "additionalDirectories";
/// The most `additionalDirectories` in one session.
const MAX_FURTHER: usize = 256;

/// Translates between the host's folders and their paths in a sandbox. A refusal names the key that
/// would show the folder.
pub(crate) trait Folders: Send {
    /// Where a session runs that asks for a folder.
    fn of_session(&self, asked: &Path) -> Result<PathBuf, Refusal>;
    /// Where one of a session's further folders is.
    fn further(&self, asked: &Path) -> Result<PathBuf, Refusal>;
    /// The folder of the host that one inside stands for.
    fn on_host(&self, inside: &Path) -> PathBuf;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Named {
    cwd: Option<String>,
    additional_directories: Option<Vec<String>>,
}

/// The keys of a set-up that change in a sandbox, with their new values.
#[derive(Default)]
pub(super) struct Moved(pub(super) Map<String, Value>);

impl Moved {
    pub(super) fn cwd(&self) -> Option<String> {
        self.0.get("cwd")?.as_str().map(Into::into)
    }
}

/// A `session/list` in a sandbox: the folder that it asked about, and where that is inside.
pub(super) struct Listing(Option<(String, String)>);

impl Gate {
    pub(super) fn move_folders(
        &self,
        frame: &Frame<'_>,
        keeps_further: bool,
    ) -> Result<Moved, Refusal> {
        let mut moved = Moved::default();
        let Some(folders) = &self.rules.folders else { return Ok(moved) };
        let Named { cwd, additional_directories } = frame.params()?;
        let asked = cwd.unwrap_or_default();
        let inside = folders.of_session(Path::new(&asked))?;
        if inside != Path::new(&asked) {
            moved.0.insert("cwd".into(), text(&inside).into());
        }
        let further = additional_directories.filter(|_| keeps_further).unwrap_or_default();
        if further.len() > MAX_FURTHER {
            return Err(Refusal::params(format!("{FURTHER} may have {MAX_FURTHER} folders")));
        }
        let inside =
            further.iter().map(|asked| folders.further(Path::new(asked)).map(|it| text(&it)));
        let inside = inside.collect::<Result<Vec<_>, _>>()?;
        if inside != further {
            moved.0.insert(FURTHER.into(), inside.into());
        }
        Ok(moved)
    }

    pub(super) fn list<'a>(&self, frame: &Frame<'a>) -> Passed<'a> {
        let Some(folders) = &self.rules.folders else {
            return Ok((frame.line.into(), ToAgent::Other));
        };
        // No session runs in a folder that is refused, so the agent rightly finds none there.
        let moved = frame.params::<Named>()?.cwd.and_then(|asked| {
            let inside = text(&folders.of_session(Path::new(&asked)).ok()?);
            Some((asked, inside))
        });
        let line = frame.edit(|params| {
            params.extend(moved.clone().map(|(_, inside)| ("cwd".into(), inside.into())));
            Ok(())
        })?;
        Ok((line.into(), ToAgent::List(Listing(moved))))
    }

    /// Gives the client paths that it can hand back in a load.
    pub(super) fn listed(&mut self, request: &Id, Listing(moved): Listing, frame: &Frame<'_>) {
        let on_host = |inside: &str| match (&moved, &self.rules.folders) {
            (Some((asked, there)), _) if there == inside => asked.clone(),
            (_, Some(folders)) => text(&folders.on_host(Path::new(inside))),
            (_, None) => inside.into(),
        };
        let edited = frame.edit_unless_error(|result| {
            let sessions = result.get_mut("sessions").and_then(Value::as_array_mut);
            let members = sessions.into_iter().flatten().filter_map(Value::as_object_mut).flatten();
            for (_, value) in members.filter(|(key, _)| ["cwd", FURTHER].contains(&key.as_str())) {
                let paths = match value {
                    Value::Array(paths) => paths.as_mut_slice(),
                    path => std::slice::from_mut(path),
                };
                for path in paths {
                    if let Value::String(path) = path {
                        *path = on_host(path);
                    }
                }
            }
        });
        self.out.client.pass(request, edited);
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
