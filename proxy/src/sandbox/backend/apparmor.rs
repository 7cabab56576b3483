//! The one command that lets bubblewrap work where AppArmor restricts user namespaces, as on Ubuntu.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) const PROFILES: &str = "/etc/apparmor.d";
const OURS: &str = "ringclaw-bwrap";
/// Where Ubuntu's package puts the program.
const PACKAGED: &str = "/usr/bin/bwrap";
/// The most that is read of a profile, in bytes.
const MAX_PROFILE: u64 = 256 << 10;

/// Says what to run. `bwrap` is the program's real path, if it is installed.
pub(super) fn advice(profiles: &Path, bwrap: Option<&Path>) -> String {
    let mut steps = Vec::from_iter(bwrap.is_none().then(|| "sudo apt install bubblewrap".into()));
    let bwrap = bwrap.unwrap_or(Path::new(PACKAGED));
    let switch = |profile: &Path| profiles.join("disable").join(name(profile));
    let is_off = |profile: &Path| switch(profile).symlink_metadata().is_ok();
    // AppArmor applies neither of two profiles for one program, so one that is there comes first.
    let mut found = profiles_for(profiles, bwrap);
    found.sort_by_key(|it| (is_off(it), name(it) == OURS, it.clone()));
    let (chosen, others) = (found.first(), found.iter().skip(1).filter(|it| !is_off(it)));
    for other in others {
        let (file, link) = (word(other), word(&switch(other)));
        steps.push(format!("sudo ln -s {file} {link} && (sudo apparmor_parser -R {file} || true)"));
    }
    let file = word(chosen.unwrap_or(&profiles.join(OURS)));
    match chosen {
        Some(it) => steps.extend(is_off(it).then(|| format!("sudo rm {}", word(&switch(it))))),
        None if !is_plain(bwrap) => {
            return format!("AppArmor blocks user namespaces: put {PACKAGED} first on PATH");
        }
        None => steps.push(format!(
            "echo 'abi <abi/4.0>, profile {OURS} {} flags=(unconfined) {{ userns, }}' | sudo tee {file}",
            bwrap.display()
        )),
    }
    steps.push(format!("sudo apparmor_parser -r {file}"));
    format!("AppArmor blocks user namespaces, so run `{}`", steps.join(" && "))
}

fn profiles_for(profiles: &Path, bwrap: &Path) -> Vec<PathBuf> {
    let attaches = |file: &PathBuf| {
        let mut text = String::new();
        _ = File::open(file).and_then(|it| it.take(MAX_PROFILE).read_to_string(&mut text));
        text.lines().any(|line| opens_profile(line, bwrap))
    };
    // AppArmor skips the copies that editors and package managers leave.
    let is_loaded = |file: &PathBuf| {
        let name = name(file);
        file.is_file() && !name.starts_with('.') && !name.ends_with('~') && !name.contains(".dpkg-")
    };
    let files = fs::read_dir(profiles).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(is_loaded).filter(attaches).collect()
}

/// Whether a line starts a profile for this program. A rule that names the program opens no block,
/// and an indented profile is another program's child.
fn opens_profile(line: &str, bwrap: &Path) -> bool {
    let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
    let is_it = |word: &str| {
        let path = word.trim_matches('"');
        Path::new(path) == bwrap || (path.ends_with("/bwrap") && path.contains(['{', '*']))
    };
    !line.starts_with(char::is_whitespace) && words.any(is_it) && words.any(|it| it.ends_with('{'))
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether neither the shell nor AppArmor would read anything into a path.
fn is_plain(path: &Path) -> bool {
    path.to_string_lossy().chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it))
}

fn word(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UBUNTUS: &str =
        "abi <abi/4.0>,\nprofile bwrap /usr/bin/bwrap flags=(attach_disconnected) {\n}";

    /// Runs the advice with stand-ins for root's programs. Gives their calls, and our profile.
    fn follow(files: &[(&str, &str)], bwrap: Option<&str>) -> (String, Option<String>) {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("disable")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let advice = advice(folder.path(), bwrap.map(Path::new));
        let stand_ins = r#"sudo() { "$@"; }; apt() { echo "$@" >&2; }; apparmor_parser() { echo "$1 ${2##*/}" >&2; }"#;
        let script = format!("{stand_ins}; {}; ls disable >&2", advice.split('`').nth(1).unwrap());
        let mut shell = crate::programs::command("sh").unwrap();
        let calls = shell.args(["-c", &script]).current_dir(&folder).output().unwrap().stderr;
        let calls = String::from_utf8(calls).unwrap().trim().replace('\n', "; ");
        (calls, fs::read_to_string(folder.path().join(OURS)).ok())
    }

    #[test]
    fn a_profile_is_written_only_where_no_vendor_has_one() {
        let unrelated = "# /usr/bin/bwrap {\nprofile a /usr/bin/a {\n  /usr/bin/bwrap ix,\n  profile /usr/bin/bwrap {\n}\n}";
        let files = [("a", unrelated), ("bwrap.dpkg-old", UBUNTUS)];
        let (calls, ours) = follow(&files, Some("/usr/local/bin/bwrap"));
        assert_eq!(calls, "-r ringclaw-bwrap");
        assert!(ours.unwrap().contains(" /usr/local/bin/bwrap flags=(unconfined) { userns, }"));
        let (calls, ours) = follow(&files, None);
        assert_eq!(calls, "install bubblewrap; -r ringclaw-bwrap");

        let (ours, braced) = (ours.unwrap(), "/{,usr/}bin/bwrap flags=(unconfined) {\n}");
        for (files, expected) in [
            (&[("vendor", UBUNTUS)][..], "-r vendor"),
            (&[("a vendor", braced)], "-r a vendor"),
            (&[("vendor", UBUNTUS), ("disable/vendor", "")], "-r vendor"),
        ] {
            assert_eq!(follow(files, Some(PACKAGED)), (expected.into(), None));
        }
        let (calls, _) = follow(&[("vendor", UBUNTUS), (OURS, &ours)], Some(PACKAGED));
        assert_eq!(calls, "-R ringclaw-bwrap; -r vendor; ringclaw-bwrap");
        assert!(!advice(Path::new("/none"), Some(Path::new("/a'b/bwrap"))).contains("sudo"));
    }
}
