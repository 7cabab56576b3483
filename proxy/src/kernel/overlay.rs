//! A clone with frozen folders in it, mounted once in a namespace that each of its keepers starts from.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use nix::mount::{MsFlags, mount};
use rustix::fs::{OFlags, XattrFlags, removexattr, setxattr};

use super::mounts::{Namespace, open_below};

pub(crate) struct Overlay {
    namespace: Arc<Namespace>,
    root: OwnedFd,
    top: PathBuf,
}

impl Overlay {
    /// Shows `layers` beneath `top`, which takes every write. `scratch` is an empty folder beside it.
    ///
    /// It covers the whole clone, since a mount on one folder would keep that from being removed.
    pub(crate) fn mount(
        bwrap: Command,
        top: &Path,
        layers: &[PathBuf],
        scratch: &Path,
    ) -> io::Result<Self> {
        // Without these marks, the kernel would mount it and then fail to replace a folder.
        setxattr(scratch, "user.ringclaw", b"", XattrFlags::empty())?;
        removexattr(scratch, "user.ringclaw")?;
        for layer in layers {
            if layer.metadata()?.gid() != nix::unistd::getegid().as_raw() {
                return Err(io::Error::other("a namespace cannot write another group's files"));
            }
        }
        // Links keep the options short, and free of whatever a path may hold.
        fs::create_dir(scratch.join("work"))?;
        symlink(top, scratch.join("top"))?;
        let names = Vec::from_iter((0..layers.len()).map(|number| number.to_string()));
        layers.iter().zip(&names).try_for_each(|(it, name)| symlink(it, scratch.join(name)))?;
        // Unless it is volatile, its end waits for every write to the whole disk.
        let options = "upperdir=top,workdir=work,userxattr,volatile,lowerdir=";
        let options = CString::new(options.to_owned() + &names.join(":"))?;
        let (overlay, scratch) = (Self::new(bwrap, top)?, text(scratch)?);
        overlay.namespace.run(|| {
            nix::unistd::chdir(&*scratch)?;
            let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
            mount(Some(c"overlay"), c"top", Some(c"overlay"), flags, Some(&*options))
        })?;
        Ok(overlay)
    }

    /// Shows each folder at its place within `top`, for a sandbox that can write none of it.
    pub(crate) fn bind(
        bwrap: Command,
        top: &Path,
        folders: &[(PathBuf, PathBuf)],
    ) -> io::Result<Self> {
        let texts = folders.iter().map(|(from, to)| Ok((text(from)?, text(&top.join(to))?)));
        let (texts, overlay) = (texts.collect::<io::Result<Vec<_>>>()?, Self::new(bwrap, top)?);
        overlay
            .namespace
            .run(|| texts.iter().try_for_each(|(from, to)| super::mounts::show(from, to)))?;
        Ok(overlay)
    }

    /// Bubblewrap makes the namespace, since a system may allow that to no other program.
    fn new(mut holder: Command, top: &Path) -> io::Result<Self> {
        holder.args(["--dev-bind", "/", "/", "--", "/bin/sh", "-c", "echo $$; read _"]).env_clear();
        holder.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut holder = holder.spawn()?;
        let mut take = || {
            let mut pid = String::new();
            holder.stdout.take().map(|it| BufReader::new(it).read_line(&mut pid)).transpose()?;
            let pid: u32 = pid.trim().parse().map_err(|_| io::Error::other("bubblewrap failed"))?;
            let open = |name| File::open(format!("/proc/{pid}/{name}")).map(OwnedFd::from);
            let namespace = Arc::new(Namespace::of(open("ns/mnt")?)?);
            Ok(Self { namespace, root: open("root")?, top: top.into() })
        };
        let taken = take();
        // This closes its input, which ends it.
        holder.wait()?;
        taken
    }

    /// Has a command start among these mounts.
    #[expect(unsafe_code, reason = "only a process with one thread may enter a user namespace")]
    pub(crate) fn hold(&self, command: &mut Command) {
        let namespace = Arc::clone(&self.namespace);
        // SAFETY: it only makes system calls: it neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(namespace.enter()?)) };
    }

    /// Opens the clone as its sandbox sees it. A write that went round the mount might not show there.
    pub(crate) fn open_top(&self) -> io::Result<OwnedFd> {
        let top = self.top.strip_prefix("/").unwrap_or(&self.top);
        Ok(open_below(&self.root, top, OFlags::RDONLY | OFlags::DIRECTORY)?)
    }
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
