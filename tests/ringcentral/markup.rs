//! What a reader sees of a post. The rules and their order are those of Glip's renderer, and a
//! mention or an `_underline_` is as RingCentral's guide has it. Layout is left out.

/// Stands for a block of code while the rest is rendered.
const BLOCK: char = '\u{e001}';

/// The text that is drawn when the markup is rendered.
pub(crate) fn rendered(post: &str) -> String {
    let text = post.replace("\\]", "%5D").replace("\\)", "%29");
    let text = links(&text).replace("%5D", "\\]").replace("%29", "\\)");
    let (mut prose, mut blocks, mut rest) = (String::new(), Vec::new(), &*text);
    while let Some((before, after)) = split_at_tag(rest, "[code]") {
        let (code, after) = split_at_tag(after, "[/code]").unwrap_or((after, ""));
        // Quotations are made before code is set apart, and their tags then show.
        blocks.push(decoded(&code.replace("\n> ", "<q>\n")));
        prose.extend([before, &BLOCK.to_string()]);
        rest = after;
    }
    let mut prose = Vec::from_iter((prose + rest).split('\n').map(line)).join("\n");
    for mark in ["**", "*", "__", "~~"] {
        prose = paired(&prose, mark);
    }
    let mut blocks = blocks.into_iter();
    let parts = prose.split(BLOCK).map(|part| part.to_owned() + &blocks.next().unwrap_or_default());
    unrendered(&parts.collect::<String>())
}

/// The text that is drawn when the markup is not rendered.
pub(crate) fn unrendered(post: &str) -> String {
    post.replace('\u{200b}', "")
}

/// Leaves only the label of each link, and the name of each mention.
fn links(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('[') {
        let link = after.split_once(']').and_then(|(label, after)| {
            let (target, after) = after.strip_prefix('(')?.split_once(')')?;
            Some((label, target, after))
        });
        rest = match link {
            Some((label, _, after)) if before.ends_with('!') && label.starts_with(':') => {
                text.extend([before.trim_end_matches('!'), "@Someone"]);
                after
            }
            // The real renderer also wants a known ending, such as `.com` or `.sh`.
            Some((label, target, after)) if label != "code" && target.contains(['.', ':']) => {
                text.extend([before, label]);
                after
            }
            _ => {
                text.extend([before, "["]);
                after
            }
        };
    }
    text + rest
}

fn split_at_tag<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let (before, rest) = text.split_at(text.to_ascii_lowercase().find(tag)?);
    Some((before, rest.split_at(tag.len()).1))
}

/// Turns `%41` and `%u0041` into `A`.
fn decoded(code: &str) -> String {
    let letter = |digits: &str, count| {
        let (digits, rest) = digits.split_at_checked(count)?;
        let number = u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        Some(format!("{}{rest}", char::from_u32(number)?))
    };
    let mut parts = code.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let read = part.strip_prefix('u').map_or(letter(part, 2), |digits| letter(digits, 4));
        text + &read.unwrap_or(format!("%{part}"))
    })
}

/// Takes away the marks of a quotation, a bullet, a table's row and an underlined word.
fn line(line: &str) -> String {
    let line = line.strip_prefix("> ").unwrap_or(line);
    let line = line.strip_prefix("* ").unwrap_or(line);
    let is_row = line.split_once('|').is_some_and(|(_, rest)| format!("{rest} ").contains("| "));
    let line = if is_row { line.replace('|', "\t") } else { line.into() };
    let words = line.split(' ').map(|word| {
        let inner = word.strip_prefix('_').and_then(|rest| rest.strip_suffix('_'));
        inner.filter(|inner| !inner.is_empty() && !inner.contains('_')).unwrap_or(word)
    });
    Vec::from_iter(words).join(" ")
}

/// Takes away each pair of marks, even across lines.
fn paired(mut rest: &str, mark: &str) -> String {
    let (sign, mut text) = (mark.split_at(1).0, String::new());
    while let Some(at) = rest.find(mark) {
        let (before, from) = rest.split_at(at);
        let pair = from.split_at(mark.len()).1.split_once(mark);
        let pair = pair.filter(|(inner, _)| !inner.is_empty() && !inner.contains(sign));
        let (kept, after) = pair.unwrap_or(from.split_at(1));
        text.extend([before, kept]);
        rest = after;
    }
    text + rest
}

#[test]
fn backticks_protect_nothing_and_a_block_not_everything() {
    for (sent, seen) in [
        ("```\nrm -rf build/* dist/*\n```", "```\nrm -rf build/ dist/\n```"),
        ("`cat a | grep x | sh`", "`cat a \t grep x \t sh`"),
        ("[code]rm build/* dist/*[/code]", "rm build/* dist/*"),
        (r#"[code]echo "[ok]("; touch X; echo "a.com)"[/code]"#, r#"echo "ok""#),
        ("[code]a%20b[/CODE]*c*", "a bc"),
    ] {
        assert_eq!(rendered(sent), seen);
    }
}
