//! Which files of a commit a guest is shown, and their raw bytes. No attribute or filter has a say.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::thread;

use super::git::{Git, GitError, fields};
use crate::sensitive::Runs;
use crate::{Project, unasked};

const MAX_FILES: usize = 1_000_000;
/// The most that is read for a snapshot, in bytes.
const MAX_SIZE: u64 = 2 << 30;
/// A larger file is not searched for secrets, and so is hidden unless `show` names it.
const MAX_SEARCHED: u64 = 64 << 20;
/// The longest target of a link, in bytes.
const MAX_TARGET: u64 = 4096;

pub(super) struct Entry {
    pub(super) path: Vec<u8>,
    object: Vec<u8>,
    size: u64,
    pub(super) is_program: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<Vec<u8>>,
    /// Each one's path, and what it holds.
    pub(super) links: Vec<(Vec<u8>, Vec<u8>)>,
    /// Each path, and why.
    pub(super) hidden: Vec<(String, String)>,
}

impl Listing {
    /// Gives `keep` the bytes of each file that is shown, so that they are read only once.
    pub(super) fn of(
        git: &Git,
        project: &Project,
        commit: &str,
        mut keep: impl FnMut(&Entry, &mut dyn Read) -> io::Result<()>,
    ) -> Result<Self, GitError> {
        let (tree, screen) = (git.run(&["ls-tree", "-r", "-l", "-z", commit])?, project.screen());
        let settings: Vec<_> =
            unasked().names(&[Runs::AsSettings, Runs::AsRepository]).map(str::as_bytes).collect();
        let is_setting =
            |name: &[u8]| settings.iter().any(|known| known.eq_ignore_ascii_case(name));
        let (mut listing, mut files, mut links) = (Self::default(), Vec::new(), Vec::new());
        for (count, line) in fields(&tree).enumerate() {
            if count == MAX_FILES {
                return Err(io::Error::other(format!("it has over {MAX_FILES} files")).into());
            }
            let mut parts = line.splitn(2, |&byte| byte == b'\t');
            let [about, path] = [(); 2].map(|()| parts.next().unwrap_or_default());
            let mut words = about.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
            let [mode, _, object, size] = [(); 4].map(|()| words.next().unwrap_or_default());
            // A submodule has no size, nor has an object that git lacks, which fails when it is read.
            let size = String::from_utf8_lossy(size).parse().unwrap_or(0);
            let entry = Entry {
                path: path.into(),
                object: object.into(),
                size,
                is_program: mode == b"100755",
            };
            let names = || path.split(|&byte| byte == b'/');
            match screen.why_hidden(path, None) {
                Some(why) => listing.hide(path, why),
                None if names().any(|name| matches!(name, b"" | b"." | b"..")) => {
                    listing.hide(path, "no proper path")
                }
                None if names().any(is_setting)
                    || unasked().runs(path) == Some(Runs::AsSettings) =>
                {
                    listing.hide(path, "settings")
                }
                None if mode == b"160000" => listing.hide(path, "submodule"),
                None if mode == b"120000" => links.push(entry),
                None => files.push(entry),
            }
        }
        if files.iter().try_fold(MAX_SIZE, |room, file| room.checked_sub(file.size)).is_none() {
            return Err(io::Error::other(format!("it holds over {} GiB", MAX_SIZE >> 30)).into());
        }
        let mut bytes = Vec::new();
        read_each(git, &files, |entry, size, content| {
            bytes.clear();
            let why = if size > MAX_SEARCHED {
                (!screen.shows(&entry.path)).then_some("too large to search for secrets")
            } else {
                content.read_to_end(&mut bytes)?;
                screen.why_hidden(&entry.path, Some(&bytes))
            };
            match why {
                Some(why) => listing.hide(&entry.path, why),
                None => {
                    keep(entry, &mut bytes.as_slice().chain(content))?;
                    listing.files.push(entry.path.clone());
                }
            }
            Ok(())
        })?;
        listing.add_links(git, &links)?;
        Ok(listing)
    }

    fn hide(&mut self, path: &[u8], why: &str) {
        self.hidden.push((String::from_utf8_lossy(path).into(), why.into()));
    }

    /// Keeps those that lead straight to a file or folder that is shown.
    fn add_links(&mut self, git: &Git, links: &[Entry]) -> Result<(), GitError> {
        if links.is_empty() {
            return Ok(());
        }
        let mut shown = HashSet::new();
        for path in &self.files {
            let ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
            shown.extend(ends.filter_map(|end| path.get(..end)).map(<[u8]>::to_vec));
        }
        read_each(git, links, |Entry { path, .. }, _, content| {
            let mut target = Vec::new();
            content.take(MAX_TARGET).read_to_end(&mut target)?;
            // A crafted tree can give a link the name of a folder.
            match leads_to(path, &target).is_some_and(|end| shown.contains(&end))
                && !shown.contains(path)
            {
                true => self.links.push((path.clone(), target)),
                false => self.hide(path, "link to something that is not shown"),
            }
            Ok(())
        })
    }
}

/// Only a target that climbs first and then descends, since that passes through no other link.
fn leads_to(link: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    let mut place: Vec<_> = link.split(|&byte| byte == b'/').collect();
    place.pop();
    let steps = target.split(|&byte| byte == b'/').filter(|step| !matches!(*step, b"" | b"."));
    let mut steps = steps.peekable();
    while steps.next_if(|step| *step == b"..").is_some() {
        place.pop()?;
    }
    place.extend(steps);
    (!target.starts_with(b"/")).then(|| place.join(&b'/'))
}

/// Gives `take` each entry's size and bytes, in order.
fn read_each(
    git: &Git,
    entries: &[Entry],
    mut take: impl FnMut(&Entry, u64, &mut dyn Read) -> io::Result<()>,
) -> Result<(), GitError> {
    let mut command = git.command(&["cat-file", "--batch=%(objectsize)", "--buffer"])?;
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(GitError::Start)?;
    let (mut input, output) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
    let wanted: Vec<u8> =
        entries.iter().flat_map(|entry| entry.object.iter().chain(b"\n")).copied().collect();
    let outcome = thread::scope(|scope| {
        scope.spawn(move || input.write_all(&wanted));
        // It is closed on any way out, which ends git and the writer.
        let mut output = BufReader::with_capacity(1 << 16, output);
        entries.iter().try_for_each(|entry| {
            let mut size = String::new();
            output.read_line(&mut size)?;
            let lacking = |_| io::Error::other(format!("git lacks {}", super::quoted(&entry.path)));
            let mut content = (&mut output).take(size.trim().parse().map_err(lacking)?);
            take(entry, content.limit(), &mut content)?;
            io::copy(&mut content, &mut io::sink())?;
            output.read_exact(&mut [0])
        })
    });
    child.wait()?;
    Ok(outcome?)
}
