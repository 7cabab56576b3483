//! The completions, loaded by the real shells.

use super::*;
use crate::support::has_program;

/// A line as typed, and all that Tab then offers.
const CASES: &[(&str, &[&str])] = &[
    ("ringclaw ap", &["approval"]),
    ("ringclaw sandbox explain --ro", &["--role"]),
    ("ringclaw chat --as o", &["operator", "owner"]),
    ("ringclaw-bot --v", &["--version"]),
    ("ringclaw-proxy --a", &["--agent", "--allow-grant", "--allow-write"]),
    ("ringclaw-proxy --role g", &["guest"]),
    ("ringclaw-proxy --k", &[]),
];

/// Runs a script that gets the program and a line, and prints each offer on a line.
fn offers_what_it_should(shell: &str, script: &str) {
    if !has_program(shell) {
        return;
    }
    let user = User::new();
    for (line, expected) in CASES {
        let mut command = user.command(shell);
        let offered =
            stdout(command.args(["-c", script]).env("RINGCLAW", RINGCLAW).env("LINE", line));
        let mut offered: Vec<_> = offered
            .lines()
            .filter_map(|l| l.split(['\t', '=']).next())
            .filter(|l| !l.is_empty())
            .collect();
        offered.sort_unstable();
        assert_eq!(offered, *expected, "{line}");
    }
}

#[test]
fn bash_completes_all_three_programs() {
    let script = r#"
        source <("$RINGCLAW" completions bash)
        read -ra COMP_WORDS <<<"$LINE"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        [[ $(complete -p "${COMP_WORDS[0]}") =~ -F\ ([^ ]+) ]] || exit
        "${BASH_REMATCH[1]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\n' "${COMPREPLY[@]}"
    "#;
    offers_what_it_should("bash", script);
}

#[test]
fn fish_completes_all_three_programs() {
    let script = r#"
        $RINGCLAW completions fish | source
        # It also offers what merely holds the letters.
        complete --do-complete $LINE | string match -- (string split ' ' $LINE)[-1]'*'; true
    "#;
    offers_what_it_should("fish", script);
}

/// zsh completes only on a terminal. There a key inserts every match, and prints the line.
#[test]
fn zsh_completes_all_three_programs() {
    let script = r#"
        cat >setup <<'END'
            autoload -U compinit && compinit -u
            source <($RINGCLAW completions zsh)
            all() { _main_complete; compstate[insert]=all }
            zle -C all complete-word all
            finish() { zle all; print -r -- $BUFFER >completed; exit }
            zle -N finish && bindkey '^I' finish
END
        zmodload zsh/zpty && zpty shell zsh -fi
        zpty -w shell "source ./setup; print SET''UP" && zpty -r shell seen '*SETUP*'
        zpty -wn shell "$LINE"$'\t' && zpty -r shell >/dev/null
        completed=$(<completed) && rm completed || exit
        [[ $completed == $LINE ]] || print -l -- ${=completed#${LINE% *}}
    "#;
    offers_what_it_should("zsh", script);
}
