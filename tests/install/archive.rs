//! `scripts/package`, around the programs under test.

use super::*;
use crate::support::has_sandbox;

/// The README's lines for the archive.
const INSTALL: &str = "sha256sum -c ringclaw-*.tar.gz.sha256
tar -xzf ringclaw-*.tar.gz && cd ringclaw-*/
mkdir -p ~/.local && cp -Rf bin share ~/.local
";

#[test]
fn the_archive_installs_as_the_readme_says_and_runs_the_demo() {
    let user = User::new();
    let mut package = user.command(Path::new(CHECKOUT).join("scripts/package"));
    package.arg(Path::new(RINGCLAW).parent().unwrap()).env("CARGO_TARGET_DIR", user.path(""));
    // Programs that are not stripped take long to compress well.
    let archive = stdout(package.env("GZIP", "-1"));
    let unpacked = Path::new(archive.strip_suffix(".tar.gz\n").unwrap());

    assert!(fs::read_to_string(Path::new(CHECKOUT).join("README.md")).unwrap().contains(INSTALL));
    stdout(user.command("sh").args(["-ec", INSTALL]).current_dir(user.path("dist")));
    for file in ["LICENSE-MIT", "LICENSE-APACHE", "docs/install.md"] {
        assert!(unpacked.join(file).is_file(), "{file}");
    }
    fs::remove_dir_all(user.path("dist")).unwrap();

    let shared = |file: &str| fs::read_to_string(user.path(".local/share").join(file)).unwrap();
    assert!(shared("systemd/user/ringclaw.service").contains("ExecStart="));
    for (name, _) in PROGRAMS {
        assert!(
            shared(&format!("bash-completion/completions/{name}")).contains(&format!(" {name}\n"))
        );
        assert!(
            shared(&format!("fish/vendor_completions.d/{name}.fish"))
                .contains(&format!("-c {name} "))
        );
        assert!(
            shared(&format!("zsh/site-functions/_{name}"))
                .starts_with(&format!("#compdef {name}\n"))
        );
    }
    let story = stdout(user.command(user.path(".local/bin/ringclaw")).arg("demo"));
    assert!(story.contains("mode: full-access") && story.contains("demoted"), "{story}");
    assert!(!user.path(".ringclaw").exists());
    if has_sandbox() {
        assert!(story.contains("refused (-32001)") && story.contains("mode: plan"), "{story}");
    }
}
