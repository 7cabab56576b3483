//! What differs between two saved commits. It reads only the session's store.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};

use super::branch::Branch;
use super::git::{Git, GitError, fields, or_nothing};
use super::objects;
use super::work::{ChangeSize, Forks, Turn, Work};

/// Which of a session's changes are meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Span {
    /// What the turns after the one with this serial number did to the branch by themselves.
    Since(u64),
    LastTurn,
    /// What the last turn did to the agent's files, whether or not the branch has that.
    LastTurnInClone,
    /// What a merge of the branch would bring.
    All,
}

pub struct Comparison {
    git: Git,
    pub files: Vec<FileDiff>,
    /// Whether changes are left out, since they are the base's.
    pub took_in_base: bool,
}

#[derive(Clone)]
pub struct FileDiff {
    pub path: Vec<u8>,
    /// The file before and after. `None` means that there is no such file.
    pub sides: [Option<Side>; 2],
    /// Lines. A binary file has none.
    pub added: u64,
    pub removed: u64,
}

#[derive(Clone)]
pub struct Side {
    pub mode: u32,
    id: String,
}

impl Branch {
    pub fn changes(&self, work: &Work, span: Span) -> Result<Comparison, GitError> {
        let (tip, last) = (work.now.tip.as_ref(), work.done.last());
        match (span, last) {
            (Span::Since(serial), _) => {
                let count = usize::try_from(work.serial.saturating_sub(serial));
                let older = work.done.len().saturating_sub(count.unwrap_or(usize::MAX));
                let turns = work.done.get(older..).unwrap_or_default();
                let forks = (turns.iter().filter_map(|turn| turn.forks.clone()))
                    .reduce(|first, next| Forks { after: next.after, ..first });
                let old = turns.first().map_or(tip, |turn| turn.before.tip.as_ref());
                self.own_changes(old, tip, forks.as_ref())
            }
            (Span::LastTurn, Some(Turn { before, after, forks })) => {
                self.own_changes(before.tip.as_ref(), after.tip.as_ref(), forks.as_ref())
            }
            (Span::LastTurnInClone, Some(Turn { before, after, .. })) => {
                let (old, new) = (&before.state, &after.state);
                let forks = self.forks(work, old.commit.as_ref(), new.commit.as_ref())?;
                self.own_changes(old.on_disk(), new.on_disk(), forks.as_ref())
            }
            _ => self.compare(self.merge_base(work, tip)?.as_ref(), tip),
        }
    }

    /// The change from `old` to `new`, without what a rebase or a merge only took from the base.
    /// A file that both sides had changed is given whole, since the turn has joined the two.
    fn own_changes(
        &self,
        old: Option<&String>,
        new: Option<&String>,
        forks: Option<&Forks>,
    ) -> Result<Comparison, GitError> {
        let mut change = self.compare(old, new)?;
        if let Some(Forks { before, after }) = forks {
            let earlier: HashSet<_> =
                self.compare(Some(before), old)?.files.into_iter().map(|file| file.path).collect();
            let since_base = self.compare(Some(after), new)?.files;
            change.files.retain(|file| earlier.contains(&file.path));
            change.files.extend(since_base.into_iter().filter(|it| !earlier.contains(&it.path)));
            change.files.sort_by(|a, b| a.path.cmp(&b.path));
            change.took_in_base = true;
        }
        Ok(change)
    }

    /// Where two commits leave the base, if `new` has more of it than `old`.
    pub(super) fn forks(
        &self,
        work: &Work,
        old: Option<&String>,
        new: Option<&String>,
    ) -> Result<Option<Forks>, GitError> {
        let has_base_moved = work.start().or(old) != work.base.as_ref();
        if old == new || !has_base_moved {
            return Ok(None);
        }
        let both = self.merge_base(work, old)?.zip(self.merge_base(work, new)?);
        Ok(both.map(|(before, after)| Forks { before, after }).filter(|Forks { before, after }| {
            before != after && !objects::is_ancestor(&self.store_git(), after, before)
        }))
    }

    /// Where `tip` leaves the branch's base, as far as the user has that now.
    fn merge_base(&self, work: &Work, tip: Option<&String>) -> Result<Option<String>, GitError> {
        let (Some(tip), Some(base)) = (tip, &work.base) else { return Ok(None) };
        let given = self.given()?;
        let others = work.base_refs().filter_map(|name| given.get(&name)).map(String::as_str);
        let ask = Vec::from_iter(["merge-base", tip, base].into_iter().chain(others));
        or_nothing(self.store_git().line(&ask).map(Some))
    }

    pub(super) fn compare(
        &self,
        old: Option<&String>,
        new: Option<&String>,
    ) -> Result<Comparison, GitError> {
        let git = self.store_git();
        if old == new {
            return Ok(Comparison { git, files: Vec::new(), took_in_base: false });
        }
        let or_empty = |id: Option<&String>| {
            id.cloned().map_or_else(|| git.line(&["hash-object", "-t", "tree", "--stdin"]), Ok)
        };
        let ask = [
            "-c",
            "core.bigFileThreshold=16m",
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--raw",
            "--numstat",
        ];
        let listing = git.run(&[&ask[..], &[&or_empty(old)?, &or_empty(new)?]].concat())?;
        // Each file has a line with its modes and ids and one with its path. The counts come last.
        let listing = Vec::from_iter(fields(&listing));
        let (raw, counts) = listing.split_at(listing.len() / 3 * 2);
        let files = raw.as_chunks().0.iter().zip(counts).map(|([about, path], counts)| {
            let (about, counts) = (String::from_utf8_lossy(about), String::from_utf8_lossy(counts));
            let about = Vec::from_iter(about.trim_start_matches(':').split(' '));
            let side = |at: usize| {
                let mode = u32::from_str_radix(about.get(at)?, 8).ok().filter(|&mode| mode != 0)?;
                Some(Side { mode, id: about.get(at + 2)?.to_string() })
            };
            let mut counts = counts.split('\t').map(|count| count.parse().unwrap_or(0));
            let [added, removed] = [(); 2].map(|()| counts.next().unwrap_or(0));
            FileDiff { path: path.to_vec(), sides: [side(0), side(1)], added, removed }
        });
        Ok(Comparison { files: files.collect(), git, took_in_base: false })
    }
}

impl Comparison {
    pub fn size(&self) -> ChangeSize {
        let (added, removed) =
            self.files.iter().fold((0, 0), |sum, it| (sum.0 + it.added, sum.1 + it.removed));
        ChangeSize { files: self.files.len() as u64, added, removed }
    }

    /// A file's bytes before and after, or `None` if either has more than `most`.
    pub fn contents(&self, file: &FileDiff, most: u64) -> Result<Option<[Vec<u8>; 2]>, GitError> {
        let blobs =
            file.sides.each_ref().map(|side| side.as_ref().filter(|side| side.mode != 0o160_000));
        let wanted: String = blobs.iter().flatten().flat_map(|side| [&side.id, "\n"]).collect();
        self.git.stream(&["cat-file", "--batch=%(objectsize)"], wanted.as_bytes(), |output| {
            let (mut output, mut contents) =
                (BufReader::new(output), Some([Vec::new(), Vec::new()]));
            for (at, _) in blobs.iter().enumerate().filter(|(_, side)| side.is_some()) {
                let mut size = String::new();
                output.read_line(&mut size)?;
                let size: u64 =
                    size.trim().parse().map_err(|_| io::Error::other("git lacks a file"))?;
                contents.take_if(|_| size > most);
                if let Some(bytes) = contents.as_mut().and_then(|both| both.get_mut(at)) {
                    (&mut output).take(size).read_to_end(bytes)?;
                }
                io::copy(
                    &mut (&mut output).take(if contents.is_some() { 1 } else { size + 1 }),
                    &mut io::sink(),
                )?;
            }
            Ok(contents)
        })
    }
}
