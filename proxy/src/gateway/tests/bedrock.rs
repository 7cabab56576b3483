use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

const BEARER: &str = "authorization: Bearer stand-in\r\n";

/// A message of the binary stream, padded so that each byte of it is text.
fn message(payload: &str) -> String {
    format!("\0\0\0\x74\0\0\0\0SUM1{payload:100}SUM2")
}

fn event(content: &str) -> String {
    message(&format!(r#"{{"bytes":"{}"}}"#, STANDARD.encode(content)))
}

#[tokio::test]
async fn only_a_models_invocation_is_signed() {
    let origin = Origin::start(OK).await;
    let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
    for (path, is_signed) in [
        ("model/us.anthropic.m-v1:0/invoke", true),
        ("model/m/invoke-with-response-stream", true),
        ("model/us.anthropic.m-v1%3A0/count-tokens", true),
        ("model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fa1/count-tokens", true),
        ("model/m%253A0/count-tokens", false),
        ("model/arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fa1/invoke", true),
        ("model/arn:aws:bedrock:us-east-1:1:prompt%2Fa1/invoke", false),
        ("model/inference-profile%2F..%2F..%2Fasync-invoke/invoke", false),
        ("model/../invoke", false),
        ("model/m/converse", false),
        ("async-invoke", false),
    ] {
        gateway.ask(&format!("POST /bedrock/{path}"), BEARER, "{}").await;
        let heard = origin.heard().concat();
        let arrived = heard.starts_with(&format!("POST /{path} ")) && heard.contains(KEY);
        assert_eq!((arrived, heard.is_empty()), (is_signed, !is_signed), "{path}");
    }
}

#[tokio::test]
async fn a_binary_stream_passes_unchanged_and_ends_before_the_key() {
    let (first, last) = (event("first"), event("last"));
    for (middle, passes) in [
        (event("harmless"), true),
        (message(r#"{"message":"throttled"}"#), true),
        (event(KEY), false),
        (message(KEY), false),
        ("\0\0\0\0".into(), false),
        ("\x7f\0\0\0".into(), false),
    ] {
        let stream = format!("{first}{middle}{last}");
        let head = "200 OK\r\ncontent-type: application/vnd.amazon.eventstream\r\n\r\n";
        let origin = Origin::start(&format!("{head}{stream}")).await;
        let gateway = Running::start(Role::Owner, &origin.url(), &[]).await;
        let line = "POST /bedrock/model/m/invoke-with-response-stream";
        let reply = gateway.ask(line, BEARER, "{}").await;
        let body = reply.split_once("\r\n\r\n").unwrap_or_default().1;
        assert!(if passes { body == stream } else { first.starts_with(body) }, "{reply:?}");
    }
}

#[test]
fn a_message_is_taken_as_soon_as_it_is_whole_and_its_count_can_be_read() {
    let (content, mut held) = (r#"{"usage":{"output_tokens":7}}"#, bytes::BytesMut::new());
    for byte in event(content).bytes() {
        assert_eq!(events::take(&mut held), Ok(None));
        held.extend([byte]);
    }
    let whole = events::take(&mut held).unwrap().unwrap();
    assert_eq!(events::content(&whole).unwrap(), content.as_bytes());
}
