use super::frontmatter::{self, Frontmatter, Value};
use super::mention::{Draft, Mention};
use super::*;
use crate::event::Event;
use crate::history::Entry;
use crate::message::ToolResult;
use crate::options::Ui;

macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../../../tests/fixtures/original/", $name))
    };
}

/// One letter for each message and reply, then `d` if there is a draft with text.
fn shape(text: &str) -> String {
    let document = Document::parse(text.as_bytes());
    let mut shape = String::new();
    for exchange in document.exchanges() {
        shape.extend(exchange.message.map(|_| 'u'));
        shape.extend(exchange.reply.map(|_| 'a'));
    }
    shape.extend(
        document
            .draft()
            .filter(|it| !it.text().is_empty())
            .map(|_| 'd'),
    );
    shape
}

fn transcript() -> Transcript {
    Transcript::new(ToolStyle::new(&Ui::default()).unwrap())
}

#[test]
fn the_originals_files_have_the_turns_that_they_show() {
    let samples = [
        (sample!("01-plain-headers.vibing"), "uaua"),
        (sample!("02-timestamped.vibing"), "uaua"),
        (sample!("03-unsent.vibing"), "uauad"),
        (sample!("04-tools-modified-files.vibing"), "uauad"),
        (sample!("05-header-in-fence.vibing"), "uad"),
        (sample!("06-japanese-head.md"), "uad"),
    ];
    for (text, expected) in samples {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            (shape(text), shape(&windows)),
            (expected.into(), expected.into())
        );
        let settings = Frontmatter::parse(text.as_bytes()).unwrap();
        assert_eq!(settings.marker, Some(true));
        assert_eq!(Frontmatter::parse(windows.as_bytes()).unwrap(), settings);
    }
}

#[test]
fn rare_headers_of_the_original_are_read() {
    assert_eq!(
        shape("## 2025-12-29 10:00:00 User\na\n## Assistant <Alpha>\nb\n## USER \nc\n"),
        "uad"
    );
    assert_eq!(
        shape("## User\na\n## Assistant\n```\nb\n## User <!-- unsent -->\n## Assistant\n"),
        "uad"
    );
}

#[test]
fn a_rebuilt_reply_keeps_tool_lines_and_leaves_out_additions() {
    let document = Document::parse(sample!("04-tools-modified-files.vibing").as_bytes());
    let reply = &document.sections[1];
    assert!(reply.spoken().contains("⏺ Edit("));
    assert!(reply.spoken().ends_with("The test has not run yet."));
    assert_eq!(
        reply.modified_files(),
        ["src/shelf.py", "tests/test_shelf.py"]
    );
    assert!(reply.tool_lines().iter().any(|it| it.name == "Write"));
    assert!(command::is_stale_approval(
        &document.draft().unwrap().text()
    ));
    let document = Document::parse(sample!("02-timestamped.vibing").as_bytes());
    assert_eq!(
        document.sections[4].spoken(),
        "Keep the file in the outbox and"
    );
}

#[test]
fn a_draft_is_taken_apart() {
    let document = Document::parse(sample!("03-unsent.vibing").as_bytes());
    let draft = Draft::parse(&document.draft().unwrap().text());
    assert!(draft.message.ends_with("```") && draft.mentions.is_empty());
    assert_eq!(
        draft.context,
        ["src/totals.py", "src/money.py"].map(Mention::file)
    );
    let draft =
        Draft::parse("See @file:a.rs:L2-L3, (@file:\"b c\") and @diff. Not me@diff or `@diff`");
    assert_eq!(
        draft.mentions,
        [
            Mention::file("a.rs:L2-L3"),
            Mention::file("b c"),
            Mention::Diff
        ]
    );
}

fn check_set(before: &str, key: &str, value: Value, after: &str) {
    let mut text = format!("---\n{before}---\nbody\n").into_bytes();
    frontmatter::set(&text, key, value)
        .unwrap()
        .apply(&mut text);
    assert_eq!(
        String::from_utf8(text).unwrap(),
        format!("---\n{after}---\nbody\n")
    );
}

#[test]
fn setting_a_key_keeps_comments_and_other_keys() {
    check_set(
        "model: a  # why\nx: 1\n",
        "model",
        Value::Text("b"),
        "model: b  # why\nx: 1\n",
    );
    check_set(
        "mode: a\n",
        "model",
        Value::Text("b: c"),
        "mode: a\nmodel: \"b: c\"\n",
    );
    check_set("a: 1\n# next\nb: 2\n", "a", Value::Unset, "# next\nb: 2\n");
    check_set(
        "l: [\n  a,\n]\nz: 1\n",
        "l",
        Value::List(&[]),
        "l: []\nz: 1\n",
    );
    check_set("a: |\n\r  b\n", "a", Value::Flag(true), "a: true\n");
    let list = ["Read", "*"].map(String::from);
    check_set(
        "l:\n- Read # safe\n- Old\nz: 1\n",
        "l",
        Value::List(&list),
        "l:\n  - Read # safe\n  - \"*\"\nz: 1\n",
    );
}

#[test]
fn setting_a_key_is_refused_where_it_would_break_the_frontmatter() {
    for yaml in ["  model: a", "{ model: a }", "\"title\": a"] {
        let chat = format!("---\n{yaml}\n---\n");
        let error = frontmatter::set(chat.as_bytes(), "title", Value::Text("b")).unwrap_err();
        assert!(error.to_string().contains("`title`"), "{error}");
    }
}

#[test]
fn any_text_survives_as_a_title() {
    for title in [
        "true",
        "12",
        "a: b",
        "a #b",
        "- x",
        "[x",
        "日本語",
        "~",
        " x",
        "'q'",
        "a\nb",
        "*a",
        "no",
        "---",
        "a\u{7f}\u{85}\u{9b}\u{ffff}",
    ] {
        let mut text = b"---\n---\n".to_vec();
        frontmatter::set(&text, "title", Value::Text(title))
            .unwrap()
            .apply(&mut text);
        assert_eq!(
            Frontmatter::parse(&text).unwrap().title.as_deref(),
            Some(title)
        );
    }
}

#[test]
fn broken_frontmatter_names_its_line() {
    let error = Frontmatter::parse(b"---\nmodel: x\nmode: a: b\n---\n").unwrap_err();
    assert!(error.to_string().contains("line 3"), "{error}");
}

#[test]
fn lines_that_end_in_cr_alone_are_an_error_and_not_a_file_without_settings() {
    let error = Frontmatter::parse(b"---\rmode: plan\r---\r\n").unwrap_err();
    assert!(error.to_string().contains("end in CR"), "{error}");
}

#[test]
fn prose_leaves_out_results_and_keeps_what_the_model_indented() {
    let said = "- a\n   - b\n      - c";
    let chat = format!("## Assistant\n⏺ Bash(ls)\n  ⎿  x\n     y\n\n{said}\n");
    let prose = Document::parse(chat.as_bytes()).sections[0].prose();
    assert_eq!(prose.trim(), said);
}

#[test]
fn the_cost_is_read_back_from_a_usage_line() {
    let usage = |dollars| crate::usage::Usage {
        input: 10,
        dollars,
        ..Default::default()
    };
    let line = note(&usage_line::format(&usage(0.0123), &usage(1.5), Some(0.1)));
    assert_eq!(
        usage_line::last(&line),
        Some(usage_line::Spent {
            turn: 0.0123,
            chat: 1.5
        })
    );
    let unpriced = crate::usage::Usage {
        unpriced: true,
        ..usage(0.0)
    };
    let read = |chat: &_| usage_line::last(&note(&usage_line::format(&unpriced, chat, None)));
    assert_eq!(
        read(&usage(1.5)).map(|it| (it.turn, it.chat)),
        Some((0.0, 1.5))
    );
    assert_eq!(read(&unpriced), None);
}

const PIECES: &[&str] = &[
    "## User",
    "## assistant ",
    "## User <!-- unsent -->",
    "## User <!-- 2027-01-02 09:15:41 +09:00 -->",
    "\\## User",
    "\\\\┊ x",
    "```",
    "````",
    "```\u{3000}",
    "~~~",
    "```lua",
    "---",
    "",
    "",
    "words 日本語 😀",
    "- item",
    "◇ note",
    "┊ thought",
    "**Error:** x",
    "### Modified Files",
    "<!-- fence closed -->",
    "<!-- patch: x -->",
    "Context: @file:a",
    "Context: prose",
    "    ```",
    "\\",
    "## User Stories",
];

fn random_text(rng: &mut fastrand::Rng) -> String {
    let lines: Vec<_> = (0..rng.usize(0..10))
        .map(|_| *rng.choice(PIECES).unwrap())
        .collect();
    format!("start\n{}", lines.join("\n")).trim_end().into()
}

#[test]
fn any_reply_comes_back_exactly_and_every_redraw_adds_up() {
    let mut rng = fastrand::Rng::with_seed(1);
    let time = Time::parse("2027-01-02 09:15:41 -03:30").unwrap();
    for _ in 0..3000 {
        let (message, reply) = (
            Draft::parse(&random_text(&mut rng)).message,
            random_text(&mut rng),
        );
        let mut events = vec![Event::Text(random_text(&mut rng)), Event::Discard];
        events.push(Event::Thinking(random_text(&mut rng)));
        let characters: Vec<_> = reply.chars().collect();
        events.extend(
            characters
                .chunks(rng.usize(1..9))
                .map(|it| Event::Text(it.iter().collect())),
        );
        events.extend([
            Event::Status("waiting".into()),
            Event::Entry(Entry::said("x")),
        ]);
        events.push(Event::Note(random_text(&mut rng)));

        let (mut transcript, mut screen, mut stored) = (transcript(), String::new(), String::new());
        let mut flush = |transcript: &mut Transcript| {
            if let Some(redraw) = transcript.redraw() {
                screen = format!(
                    "{}{}",
                    screen.strip_suffix(&redraw.drop).unwrap(),
                    redraw.text
                );
            }
            if let Some((keep, text)) = transcript.unstored() {
                stored.replace_range(keep.., text);
            }
        };
        for event in &events {
            transcript.apply(event);
            if rng.bool() {
                flush(&mut transcript);
            }
        }
        transcript.stop();
        transcript.write_modified_files(&["```".into(), "## User".into()]);
        transcript.write_error("it\nfailed");
        flush(&mut transcript);
        assert_eq!(
            (screen.as_str(), stored.as_str()),
            (transcript.text(), transcript.text())
        );

        let (user, assistant) = (user_header(time), reply_header(&message, time));
        let chat = format!(
            "{user}\n{}\n\n{assistant}\n\n{screen}\n\n## User\nnext\n",
            escaped(&message)
        );
        let document = Document::parse(chat.as_bytes());
        let spoken: Vec<_> = document.sections.iter().map(Section::spoken).collect();
        assert_eq!(spoken, [&message, &reply, "next"], "{chat}");
        assert_eq!(document.sections[0].stamp, Stamp::Sent(time));
        assert_eq!(document.sections[1].modified_files(), ["```", "## User"]);
    }
}

#[test]
fn a_discard_goes_back_to_a_result_whose_trailing_blanks_were_trimmed_since() {
    let mut transcript = transcript();
    let (id, name, summary) = (String::from("1"), "Bash".into(), "ls".into());
    let result = ToolResult::ok("a   \u{7}");
    let started = Event::tool_started(id.clone(), name, summary, Default::default());
    let events = [
        started,
        Event::ToolFinished { id, result },
        Event::Text(" ".into()),
        Event::Thinking("x".into()),
        Event::Discard,
    ];
    events.iter().for_each(|it| transcript.apply(it));
    assert_eq!(transcript.text(), "⏺ Bash(ls)\n  ⎿  a");
}

#[test]
fn a_fence_that_a_wide_blank_keeps_open_is_closed_once() {
    let mut transcript = transcript();
    transcript.write_prose("```\ncode\n```\u{3000}");
    let chat = format!(
        "## User\na\n## Assistant\n{}\n## User\nb\n",
        transcript.text()
    );
    assert_eq!(shape(&chat), "uad");
}

#[test]
fn a_reply_starts_a_section_after_a_fence_that_a_wide_blank_keeps_open() {
    let asked = "## User\n\n```\ncode\n```\u{3000}\n\n";
    let message = Document::parse(asked.as_bytes()).sections[0].text();
    let header = reply_header(&message, Time::parse("2027-01-02 09:15:41").unwrap());
    assert_eq!(shape(&format!("{asked}{header}\na\n")), "ua");
}

#[test]
fn a_failed_command_shows_the_end_of_its_output() {
    let output = format!("{}b ... FAILED", "a ... ok\n".repeat(100));
    let style = ToolStyle::new(&Ui::default()).unwrap();
    let shown = style.finished("Bash", "make", &ToolResult::error(output));
    assert!(
        shown.starts_with("⏺ Bash(make)\n  ⎿  ✗ …\n     a ... ok\n"),
        "{shown}"
    );
    assert!(shown.ends_with("b ... FAILED") && shown.lines().count() < 50);
}

#[test]
fn tool_output_cannot_become_structure() {
    let mut transcript = transcript();
    let (id, name) = (String::from("1"), "Bash".into());
    transcript.apply(&Event::tool_started(
        id.clone(),
        name,
        "a\n## User".into(),
        Default::default(),
    ));
    transcript.apply(&Event::ToolFinished {
        id,
        result: ToolResult::ok("x\n````\n## User <!-- unsent -->"),
    });
    assert_eq!(
        shape(&format!(
            "## User\na\n## Assistant\n{}\n## User\nb\n",
            transcript.text()
        )),
        "uad"
    );
}

#[test]
fn tool_lines_are_found_after_a_fence_that_we_closed_and_not_in_thoughts() {
    let chat = "## Assistant\n┊ Edit(no)\n```\ncode\n```\n<!-- fence closed -->\n\n⏺ Write(a)\n";
    let lines = Document::parse(chat.as_bytes()).sections[0].tool_lines();
    assert_eq!(
        lines.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["Write"]
    );
}

#[test]
fn arbitrary_bytes_parse_and_every_line_belongs_somewhere() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let mut text = format!("---\n{}", random_text(&mut rng)).into_bytes();
        for _ in 0..rng.usize(0..4) {
            text.insert(rng.usize(..=text.len()), rng.u8(..));
        }
        let document = Document::parse(&text);
        let ends = document.sections.iter().map(|it| it.end_row);
        assert!(
            ends.eq(document
                .sections
                .iter()
                .skip(1)
                .map(|it| it.row)
                .chain([document.rows])
                .take(document.sections.len()))
        );
        document
            .sections
            .iter()
            .for_each(|it| drop((it.spoken(), it.tool_lines(), Draft::parse(&it.text()))));
        drop((
            Frontmatter::parse(&text),
            frontmatter::set(&text, "mode", Value::Text("x")),
        ));
    }
}

#[test]
fn every_row_of_a_long_text_is_found() {
    let lines: Vec<_> = (0..300).map(|row| "x".repeat(row % 64) + "\n").collect();
    let text = lines.concat();
    for row in 0..lines.len() + 2 {
        let start: usize = lines.iter().take(row).map(String::len).sum();
        assert_eq!(super::offset_of_row(text.as_bytes(), row), start);
    }
}
