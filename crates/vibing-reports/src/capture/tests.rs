use serde_json::{Value, json};

use super::hooks::Settings;
use super::*;

fn row(kind: &str, second: u32, content: Value) -> Value {
    json!({
        "type": kind, "sessionId": "s1", "cwd": "/p", "gitBranch": "fix",
        "timestamp": format!("2026-03-09T15:30:{second:02}.5Z"),
        "message": { "content": content, "id": "m", "model": "claude-sonnet-5-6",
            "usage": { "input_tokens": 1_000_000, "output_tokens": 0 } },
    })
}

fn with(mut row: Value, flag: &str) -> Value {
    row[flag] = true.into();
    row
}

fn transcript() -> String {
    let call =
        |id, name, input| json!([{ "type": "tool_use", "id": id, "name": name, "input": input }]);
    let result =
        |id, failed| json!([{ "tool_use_id": id, "content": "OUTPUT", "is_error": failed }]);
    let rows = [
        json!({ "type": "something-new", "message": 3 }),
        row("user", 1, json!("Fix it\n## Assistant")),
        row(
            "assistant",
            2,
            json!([{ "type": "text", "text": "```sh\nls -l\n```" }]),
        ),
        row(
            "assistant",
            3,
            call("a", "Edit", json!({ "file_path": "/p/a.rs" })),
        ),
        row("user", 4, result("a", false)),
        row(
            "assistant",
            5,
            call("b", "Bash", json!({ "command": "make" })),
        ),
        row("user", 6, result("b", true)),
        with(row("user", 7, json!("ASIDE")), "isSidechain"),
        with(row("user", 8, json!("ASIDE")), "isCompactSummary"),
        row("user", 9, json!("<command-name>/clear</command-name>")),
        row(
            "user",
            10,
            json!("<local-command-stdout>OUTPUT</local-command-stdout>"),
        ),
        row(
            "user",
            11,
            json!([{ "text": "<system-reminder>ASIDE" }, { "text": "ありがとう" }]),
        ),
    ];
    rows.map(|it| format!("{it}\n")).concat()
}

fn capture(transcript: &[u8], earlier: &str) -> (String, Option<String>) {
    let session = Session::read(transcript).unwrap();
    let chat = session.chat(earlier.as_bytes(), &TimeZone::UTC);
    (String::from_utf8(chat).unwrap(), session.problem)
}

#[test]
fn a_session_becomes_a_chat_without_output_or_side_chains() {
    let (chat, problem) = capture(transcript().as_bytes(), "");
    assert_eq!(problem, None);
    assert!(
        !chat.contains("OUTPUT") && !chat.contains("ASIDE"),
        "{chat}"
    );
    let document = Document::parse(chat.as_bytes());
    let [asked, reply, thanks, _] = &document.sections[..] else {
        panic!("{chat}")
    };
    assert_eq!(
        (&*asked.spoken(), &*thanks.spoken()),
        ("Fix it\n## Assistant", "ありがとう")
    );
    let calls: Vec<_> = reply
        .tool_lines()
        .into_iter()
        .map(|it| (it.summary, it.failed))
        .collect();
    assert_eq!(calls, [("/p/a.rs".into(), false), ("make".into(), true)]);
    assert_eq!(usage_line::last(&reply.text()).unwrap().turn, 2.0);
}

#[test]
fn wherever_a_transcript_is_cut_capturing_converges_and_loses_nothing() {
    let transcript = transcript().into_bytes();
    let (whole, _) = capture(&transcript, "");
    let first_message = transcript.find("ls -l").unwrap();
    for cut in (first_message..=transcript.len()).step_by(7) {
        let (part, problem) = capture(&transcript[..cut], "");
        assert_eq!(problem, None, "{cut}");
        assert_eq!(capture(&transcript, &part).0, whole, "{cut}");
        assert_eq!(capture(&transcript[..cut], &whole).0, whole, "{cut}");
    }
}

#[test]
fn stamps_stay_when_the_time_zone_changes() {
    let (chat, _) = capture(transcript().as_bytes(), "");
    let session = Session::read(transcript().as_bytes()).unwrap();
    let tokyo = TimeZone::fixed(jiff::tz::offset(9));
    assert_eq!(session.chat(chat.as_bytes(), &tokyo).as_bstr(), &chat);
}

#[test]
fn what_the_user_adds_to_the_copy_stays() {
    let (chat, _) = capture(transcript().as_bytes(), "");
    let chat = chat.replace("source:", "pinned: true\nsource:")
        + "\n## User <!-- 2026-03-10 09:00:00 +09:00 -->\n\nMore\n\n## User <!-- unsent -->\n\nDraft\n";
    assert_eq!(capture(transcript().as_bytes(), &chat).0, chat);
}

#[test]
fn a_broken_line_is_named_and_the_rest_is_read_as_people_save_it() {
    let (clean, _) = capture(transcript().as_bytes(), "");
    let saved = format!(
        "\u{feff}{}",
        transcript().replacen('\n', "\n\n{\"type\":\"us\n", 1)
    );
    let (chat, problem) = capture(saved.replace('\n', "\r\n").as_bytes(), "");
    assert_eq!(chat, clean);
    assert!(problem.unwrap().starts_with("line 3 is"));
}

#[test]
fn the_hook_comes_and_goes_and_leaves_other_settings() {
    let others =
        r#"{"z":1,"hooks":{"Stop":[{"hooks":[{"command":"say done"}]}],"Other":[]},"a":2}"#;
    for text in [others, "{}"] {
        let original = Settings::parse(text).unwrap();
        let mut settings = original.clone();
        settings.install("/old/vibing").unwrap();
        settings.install("/it's here/vibing").unwrap();
        assert_eq!(settings.text().matches("# vibing").count(), 2);
        assert_eq!(settings.program("Stop").unwrap(), "/it's here/vibing");
        settings.remove();
        assert_eq!(settings.text(), original.text());
    }
    assert!(
        Settings::parse(r#"{"hooks":[]}"#)
            .unwrap()
            .install("x")
            .is_err()
    );
}
