//! Finds secrets in the settings and scripts that a person writes. A package's own files never come
//! here, since many hold sample keys.

use crate::secrets::is_secret;
use crate::sensitive::holds_secret;

/// A value that starts so says where a secret is kept. Any other `/` may start a key in Base64.
const PLACES: &str = "~/ ./ /etc/ /home/ /opt/ /root/ /run/ /tmp/ /usr/ /var/ /Users/";

/// How much of a value is judged, in bytes.
const MAX_VALUE: usize = 256;

/// Whether the text gives a secret to a name, or has one in an address.
pub(crate) fn sets_secret(text: &str) -> bool {
    has_token_in_path(text) || text.lines().any(line_sets_secret)
}

/// The same for a script or source code, where most names are given expressions and no secret.
pub(crate) fn spells_out_secret(text: &str) -> bool {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    text.match_indices(['=', ':', ',']).any(|(at, sign)| {
        let (before, after) = text.split_at(at);
        let after = after.get(1..after.floor_char_boundary(MAX_VALUE)).unwrap_or_default();
        let name =
            before.trim_end_matches([' ', '"', '\'', ']']).rsplit(|it| !is_in_name(it)).next();
        let name = name.unwrap_or_default();
        let is_capital = |word: &str| word == word.to_uppercase();
        let is_variable = sign == "=" && before.ends_with(name) && is_capital(name);
        let value = match after.trim_start_matches(' ').strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'', '\n']).next(),
            None => after.split([' ', '\n', '\r', '"', ';']).next().filter(|_| is_variable),
        };
        // A call can set a variable, as `putenv("NAME", "value")` does. A list of names sets none.
        let is_set = |value: &&str| {
            let is_another_name = is_capital(value) && value.contains('_');
            sign != "," || (before.ends_with(['"', '\'']) && is_capital(name) && !is_another_name)
        };
        value
            .filter(is_set)
            .is_some_and(|value| is_literal(name, value) && is_secret_value(name, value))
    })
}

/// Code is full of keys and tokens that are mere words, but a password may be one.
fn is_literal(name: &str, value: &str) -> bool {
    let is_password = ["password", "secret"].iter().any(|it| name.to_lowercase().ends_with(it));
    let is_its_name = value.to_lowercase().contains("password") || value.eq_ignore_ascii_case(name);
    value.len() >= 8
        && !value.contains([' ', '(', '{', '<'])
        && (value.contains(|it: char| it.is_ascii_digit()) || (is_password && !is_its_name))
}

/// Reads `NAME=VALUE`, JSON's `"NAME": VALUE`, and the form of fish and csh, which has no sign.
fn line_sets_secret(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let unsigned = matches!(words.next(), Some("set" | "setenv"))
        .then(|| words.find(|word| !word.starts_with('-')).zip(words.next()));
    let signed = ["=", "\":"].into_iter().flat_map(|sign| {
        let pieces = line.split(sign);
        pieces.clone().zip(pieces.skip(1)).filter_map(|(before, after)| {
            let name = before.trim_end().rsplit([' ', '\t', ':', ';', ',', '{']).next()?;
            Some((name, first_value(after.trim_start())?))
        })
    });
    unsigned.flatten().into_iter().chain(signed).any(|(name, value)| {
        // Prose and code have equals signs too.
        let name = name.trim_matches('"');
        name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
            && is_secret_value(name, value.trim_matches(['"', '\'']))
    })
}

fn first_value(text: &str) -> Option<&str> {
    match text.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next(),
        None => text.split([' ', '\t', ';', ',']).next().filter(|it| !it.starts_with(['{', '['])),
    }
}

pub(crate) fn is_secret_value(name: &str, value: &str) -> bool {
    let names_variable = value.starts_with(['$', '`'])
        || ["${", "{env:"].iter().any(|mark| value.contains(mark))
        || (value.contains('_') && value.chars().all(|it| it.is_ascii_uppercase() || it == '_'));
    let names_file = PLACES.split(' ').any(|place| value.starts_with(place));
    // A rule's name may be about secrets, as in `"cat api_key": "deny"`.
    let is_rule = ["allow", "ask", "deny"].contains(&value);
    holds_secret(value.as_bytes())
        || (!names_variable && !names_file && !is_rule && is_secret(name, value))
}

/// Whether an address has a token as a step of its path, as some registries' have.
pub(crate) fn has_token_in_path(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let address = rest.split([' ', '"', '\'', '\n', ',', '|']).next().unwrap_or_default();
        let steps = address.split('/');
        steps.clone().zip(steps.skip(1)).any(|(before, step)| {
            let is_announced = ["t", "auth", "priv", "token"].contains(&before);
            // A package's file has a jumbled name too, with dots in it.
            let is_word = step.len() >= 12 && !step.contains(['.', ':']);
            is_word && (is_announced || is_jumbled(step))
        })
    })
}

/// A name changes between digits, small letters and capitals far less often than a token does.
fn is_jumbled(step: &str) -> bool {
    let changes = |[a, b]: &&[u8; 2]| {
        let are_both = a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
        (are_both && a.is_ascii_digit() != b.is_ascii_digit())
            || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    step.as_bytes().array_windows().filter(changes).count() >= 4
}

#[test]
fn a_value_is_secret_by_its_name_in_any_shells_form() {
    for (line, expected) in [
        ("export DB_PASSWORD='hunter22'", true),
        ("set -gx API_KEY hunter22", true),
        ("setenv API_TOKEN hunter22", true),
        ("api_key = \"hunter22\"", true),
        ("export API_KEY=\"$(pass show api)\"", false),
        ("env_key = \"OPENAI_API_KEY\"", false),
        ("$env:API_KEY = 'hunter22'", true),
        ("A=1 API_TOKEN=hunter22 exec tool", true),
        (r#"{"env_vars": {"A": "b", "API_TOKEN": "hunter22"}}"#, true),
        ("//npm.test/:_authToken=hunter22", true),
        ("index-url = https://pypi.test/x7Kq2mZ9pLa4Bc/simple", true),
        ("export SSH_KEY=~/.ssh/id_ed25519", false),
        ("$key = read()", false),
        ("it is considered a `key = value` line", false),
        ("export VIRTUAL_ENV=/code/.venv", false),
    ] {
        assert_eq!(sets_secret(line), expected, "{line}");
    }
}

#[test]
fn code_is_secret_only_if_it_spells_one_out() {
    for (code, expected) in [
        ("SECRET_KEY = \"django-insecure-4x9qz\"", true),
        ("export const config = { apiKey: 'k3Jd92mxQp' };", true),
        ("os.environ[\"DB_PASSWORD\"] = \"correcthorse\"", true),
        ("os.environ.setdefault('DB_PASSWORD', 'correcthorse')", true),
        ("os.putenv('API_KEY', '7F3A9C21B4')", true),
        ("for name in [\"API_KEY\", \"OAUTH2_TOKEN\"]: sign(API_KEY, \"sha256sum\")", false),
        ("export DB_PASSWORD=hunter2222", true),
        ("Bash(PGPASSWORD=hunter2222 psql:*)", true),
        ("self.token = token_of(user1)", false),
        ("{ key: \"description\", password: \"Password\" }", false),
        ("call(token=request_2.token)", false),
        ("API_KEY=$(pass show api2)", false),
        ("Bash(PGPASSWORD=*)", false),
    ] {
        assert_eq!(spells_out_secret(code), expected, "{code}");
    }
}
