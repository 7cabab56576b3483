//! The frame judge, against a plain reading of the same line as a `serde_json::Value`.
#![no_main]

// Taken as source, so that the library need not make it public.
#[expect(dead_code, unused_imports, reason = "only the judge is fuzzed")]
#[path = "../../proxy/src/wire/mod.rs"]
mod wire;

use ringclaw_proxy::MAX_FRAME;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::wire::Frame;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let plain = serde_json::from_slice::<Value>(line);
    match (Frame::read(line), &plain) {
        (Ok(frame), Ok(value)) => agree(&frame, value),
        (Ok(_), Err(error)) => {
            // JSON allows these three, and Node writes the first. A `Value` cannot hold them.
            let excuses = ["surrogate", "end of hex escape", "out of range"];
            let (error, text) = (error.to_string(), String::from_utf8_lossy(line));
            assert!(excuses.iter().any(|e| error.contains(e)) || text.contains('$'), "{error}");
            serde_json::from_slice::<IgnoredAny>(line).unwrap();
        }
        (Err(refused), Ok(value)) => {
            // A `Value` shows no line end, no id's length as written, and only the last of two keys.
            let colons = |json: &[u8]| json.iter().filter(|&&byte| byte == b':').count();
            let unseen = line.iter().any(|byte| b"\r\n".contains(byte))
                || line.len() > 1024
                || colons(line) != colons(value.to_string().as_bytes())
                || line.to_ascii_lowercase().windows(5).any(|escape| escape == b"u003a");
            assert!(unseen || !is_honest(value), "{refused:?}");
        }
        (Err(_), Err(_)) => {}
    }
    // Refusing everything would agree too, so an honest message must pass in its usual spelling.
    if let Some(value) = plain.ok().filter(is_honest) {
        let usual = value.to_string();
        agree(&Frame::read(usual.as_bytes()).unwrap(), &serde_json::from_str(&usual).unwrap());
    }
});

fn agree(frame: &Frame<'_>, value: &Value) {
    assert!(!frame.line.trim_ascii_end().contains('\r'));
    assert_eq!(frame.method.as_deref().map(Value::from).as_ref(), value.get("method"));
    assert_eq!(frame.session.as_deref(), value["params"]["sessionId"].as_str());
    assert_eq!(frame.update.as_deref(), value["params"]["update"]["sessionUpdate"].as_str());

    let read = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    let error = value.get("error").filter(|error| !error.is_null());
    assert_eq!(frame.error.map(read).as_ref(), error);
    let result = value.get("result").filter(|_| error.is_none());
    assert_eq!(frame.result.map(read).as_ref(), result);
    match (frame.id.as_ref().map(|id| read(&id.to_string())), value.get("id")) {
        (Some(Value::Number(ours)), Some(Value::Number(plain))) => {
            // Without `float_roundtrip`, serde_json may miss the last digits.
            let (ours, plain) = (ours.as_f64().unwrap(), plain.as_f64().unwrap());
            assert!((ours - plain).abs() <= plain.abs() * 1e-14 + f64::MIN_POSITIVE);
        }
        (ours, plain) => assert_eq!(ours.as_ref(), plain),
    }
    assert!(!has_look_alike(value), "a parser that ignores case would read it otherwise");
}

/// Whether a key that the judge reads is there in another letter case.
fn has_look_alike(value: &Value) -> bool {
    let objects = [
        (value, &["id", "method", "params", "result", "error"][..]),
        (&value["params"], &["sessionId", "update"]),
        (&value["params"]["update"], &["sessionUpdate"]),
    ];
    objects.into_iter().any(|(object, names)| {
        let alike =
            |key: &str, name: &str| key != name && key.to_uppercase() == name.to_uppercase();
        let simple = |key: &&String| key.to_uppercase().chars().count() == key.chars().count();
        keys(object).filter(simple).any(|key| names.iter().any(|name| alike(key, name)))
    })
}

fn is_honest(value: &Value) -> bool {
    let (params, update) = (&value["params"], &value["params"]["update"]);
    let is_word = |key: &String| key.chars().all(|letter| letter.is_ascii_alphabetic());
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let has = |key| value.get(key).is_some();
    let calls = value["method"].is_string() && !has("result") && !has("error");
    let answers = !has("method") && has("id") && has("result") != value["error"].is_object();
    let id = &value["id"];
    (calls || answers && (value["error"].is_object() || !has("error")))
        && (is_text(id) || id.is_number())
        && id.to_string().len() <= 1024
        && is_text(&params["sessionId"])
        && is_text(&update["sessionUpdate"])
        && [value, params, update].into_iter().flat_map(keys).all(is_word)
        && !keys(value).any(|key| key != "jsonrpc" && key.eq_ignore_ascii_case("jsonrpc"))
        && !has_look_alike(value)
}

fn keys(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flat_map(|members| members.keys())
}
