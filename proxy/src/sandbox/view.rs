//! The files that a sandbox sees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::home::{follow, trace};

/// Where bubblewrap puts the private home and the scratch folder.
pub(super) const PRIVATE: &str = "/sandbox";

/// Programs, libraries and their data. The rest of `/usr`, such as `src`, may be someone's work.
const SYSTEM: &[&str] = &["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include"];
/// What programs need besides. None holds a secret.
const SYSTEM_FILES: &[&str] = &[
    "/nix/store",
    "/etc/alternatives",
    "/etc/bash.bashrc",
    "/etc/ca-certificates",
    "/etc/group",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/profile",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Access {
    Read,
    Write,
    /// Read-only, within a writable mount.
    Island,
    /// Out of sight, within another mount.
    Hidden,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// On the host, with no link in it.
    pub(crate) source: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) access: Access,
    #[serde(skip)]
    pub(crate) purpose: &'static str,
}

#[derive(Default)]
pub(crate) struct View {
    pub(crate) mounts: Vec<Mount>,
    /// The host's links on the way to a mount, and what each holds.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    pub(super) fn add_system(&mut self) {
        for root in ["/usr", "/usr/local", "/"] {
            SYSTEM
                .iter()
                .for_each(|name| self.show(&Path::new(root).join(name), Access::Read, "system"));
        }
        SYSTEM_FILES.iter().for_each(|path| self.show(Path::new(path), Access::Read, "system"));
    }

    /// Makes a path mean what it does on the host, if it leads anywhere there.
    pub(super) fn show(&mut self, path: &Path, access: Access, purpose: &'static str) {
        let Some(real) = self.reach(path) else { return };
        if access != Access::Read || !self.shows(&real) {
            self.mounts.push(Mount { source: real.clone(), target: real, access, purpose });
        }
    }

    /// Keeps the links on the way to a path, and gives where it leads.
    pub(super) fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Vec::new();
        let real = trace(path, |link, holds| links.push((link.to_owned(), holds.to_owned())));
        real.filter(|real| real.exists()).inspect(|_| self.links.extend(links))
    }

    /// Whether a path with no link in it is the host's own.
    pub(super) fn shows(&self, real: &Path) -> bool {
        self.mounts
            .iter()
            .any(|mount| mount.source == mount.target && real.starts_with(&mount.source))
    }

    /// Whether a folder of `PATH` has any program that can be reached.
    pub(super) fn has_programs_in(&self, folder: &Path) -> bool {
        let Some(real) = follow(folder) else { return false };
        let mut files = self.links.keys().chain(self.mounts.iter().map(|mount| &mount.target));
        let has_way = real == folder || self.links.keys().any(|link| folder.starts_with(link));
        has_way && (self.shows(&real) || files.any(|file| file.parent() == Some(&real)))
    }

    /// Covers `private` in each mount that holds it.
    pub(super) fn hide(&mut self, private: &Path) {
        for outer in self.mounts.clone().iter().filter(|outer| outer.access != Access::Hidden) {
            let Ok(inner) = private.strip_prefix(&outer.source) else { continue };
            let within = |inner: &Path, access| Mount {
                source: outer.source.join(inner),
                target: outer.target.join(inner),
                access,
                purpose: "RingClaw's home",
            };
            // A mount point cannot be renamed, so nothing can be put in its place.
            let between = inner.ancestors().skip(1).filter(|folder| folder.parent().is_some());
            let pinned = between.filter(|_| outer.access == Access::Write);
            self.mounts.extend(pinned.map(|folder| within(folder, Access::Write)));
            self.mounts.push(within(inner, Access::Hidden));
        }
    }

    /// Outer mounts before those within them.
    pub(super) fn in_order(&self) -> Vec<&Mount> {
        let mut mounts: Vec<&Mount> = self.mounts.iter().collect();
        mounts.sort_by_key(|mount| mount.target.components().count());
        mounts
    }

    /// The links that no mount brings along.
    pub(super) fn loose_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| !self.shows(link))
    }
}
