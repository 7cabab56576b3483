//! Tokens whose issuer gives them a well-known form.

use std::sync::LazyLock;

/// No more of a token than this is looked at, so a form with this limit may be of any length.
const ANY: usize = 400;

/// Each row has prefixes, the least and most characters after one, and which of those may be
/// something other than a letter or a digit.
pub(super) const FORMS: &[(&str, usize, usize, &str)] = &[
    ("AKIA ASIA ABIA ACCA", 16, 16, ""),
    ("LTAI", 20, 20, ""),
    ("AIza", 35, 35, "_-"),
    ("dapi", 32, 32, ""),
    ("oy2", 43, 43, ""),
    ("SG.", 66, 66, "._-"),
    ("sk_live_ rk_live_ sk_test_ rk_test_ sk_prod_", 20, ANY, ""),
    ("ghp_ gho_ ghu_ ghs_ ghr_ npm_ hf_ api_org_ pnu_ pul- ntn_ lin_api_ r8_ sbp_", 30, ANY, ""),
    ("sk- gsk_ xai- pplx- whsec_ shpat_ shpca_ shppa_ shpss_ glsa_ dp.pt. dp.st.", 32, ANY, ""),
    ("dop_v1_ doo_v1_ dor_v1_ rubygems_ rdme_ sntryu_ xkeysib- shippo_live_", 40, ANY, ""),
    ("AGE-SECRET-KEY-1 AKCp cmVmdGtu EZAK EAAC EAAM eyJrIjoi ops_eyJ sntrys_eyJ", 50, ANY, ""),
    ("glpat- gldt- glrt- glptt- gloas- glsoat- glcbt- glagent- GR1348941", 20, ANY, "_-"),
    ("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp- GOCSPX- sq0atp- sq0csp- dckr_pat_", 22, ANY, "_-"),
    ("sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or- github_pat_ pypi-AgE ya29.", 32, ANY, "_-"),
    ("hvs. hvb. PMAK- HRKU- ATATT3 fo1_ tskey- sha256~ atlasv1. dt0c01. sgp_", 32, ANY, "_-."),
    ("pscale_tkn_ pscale_pw_ pscale_oauth_ sb_secret_ _authToken=", 30, ANY, "_-."),
    ("AccountKey= SharedAccessKey= ABSK glc_ fm2_", 43, ANY, "+/"),
    ("hooks.slack.com/services/ discord.com/api/webhooks/", 40, ANY, "/_-"),
    // These are the starts of private keys in base64, as Kubernetes keeps them.
    ("LS0tLS1CRUdJTiBSU0EgUFJJ LS0tLS1CRUdJTiBQUklW LS0tLS1CRUdJTiBFQyBQUklW", 64, ANY, "+/"),
    ("LS0tLS1CRUdJTiBPUEVOU1NI", 64, ANY, "+/"),
];
/// A token with one of these in it stands in for a real one. The last is in the usual sample JWT.
const MARKS: [&str; 6] =
    ["example", "xxxxxx", "000000000", "placeholder", "redacted", "eyjzdwiioiixmjm0nty3odkw"];

type Form = (&'static [u8], usize, usize, &'static [u8]);

/// The forms by their first two bytes, so that most places in a text cost one look-up.
static BY_START: LazyLock<Vec<Vec<Form>>> = LazyLock::new(|| {
    let mut table = vec![Vec::new(); SLOTS];
    for &(prefixes, least, most, others) in FORMS {
        for prefix in prefixes.split(' ').map(str::as_bytes) {
            if let Some(forms) = prefix.first_chunk().and_then(|&pair| table.get_mut(slot(pair))) {
                forms.push((prefix, least, most, others.as_bytes()));
            }
        }
    }
    table
});
const SLOTS: usize = 1 << 14;

fn slot([first, second]: [u8; 2]) -> usize {
    (usize::from(first) << 7 ^ usize::from(second)) % SLOTS
}

pub(super) fn holds_token(text: &[u8]) -> bool {
    let by_start = BY_START.as_slice();
    text.array_windows().enumerate().any(|(at, &pair)| {
        let Some(forms @ [_, ..]) = by_start.get(slot(pair)).map(Vec::as_slice) else {
            return false;
        };
        let (before, rest) = text.split_at_checked(at).unwrap_or_default();
        // A token starts a word, which may follow an escape such as `\n`.
        let starts_word = !before.last().is_some_and(u8::is_ascii_alphanumeric)
            || matches!(before, [.., b'\\', b'n' | b'r' | b't']);
        starts_word && (forms.iter().any(|form| starts(rest, form)) || starts_jwt(rest))
    })
}

fn starts(text: &[u8], &(prefix, least, most, others): &Form) -> bool {
    text.strip_prefix(prefix).map(|rest| run(rest, others)).is_some_and(|body| {
        // Words with dashes between them are a name, and not a token.
        let is_words = body.iter().all(|it| it.is_ascii_lowercase() || others.contains(it));
        (least..=most).contains(&body.len()) && (others.is_empty() || !is_words) && is_real(body)
    })
}

/// Whether a JWT starts here. This is called only because some form's prefix starts with `ey`, as
/// Grafana's does.
fn starts_jwt(text: &[u8]) -> bool {
    let head = if text.starts_with(b"eyJ") { run(text, b"_-") } else { return false };
    let claims = text.get(head.len()..).and_then(|rest| rest.strip_prefix(b"."));
    claims.is_some_and(|it| {
        head.len() >= 16 && starts(it, &(b"eyJ", 40, ANY, b"_-.")) && is_real(run(it, b""))
    })
}

fn run<'a>(text: &'a [u8], others: &[u8]) -> &'a [u8] {
    let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || others.contains(byte);
    text.get(..text.iter().take(ANY).take_while(fits).count()).unwrap_or_default()
}

fn is_real(body: &[u8]) -> bool {
    let lower = String::from_utf8_lossy(body).to_lowercase();
    !MARKS.iter().any(|mark| lower.contains(mark))
        && !lower.starts_with("your")
        && body.iter().any(|byte| Some(byte) != body.first())
}
