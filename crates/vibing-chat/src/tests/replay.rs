//! In the expected lists, `[text]` is an entry from the journal, and bare text is from the Markdown.

use std::fs;

use vibing_core::chat::{Document, LineEdit};
use vibing_core::history::Prefix;

use super::fixture::{Fixture, Turn, converse, replayed, unlock};
use crate::journal::Record;
use crate::{replay, store};

const EXACT: [&str; 6] = [
    "[one]",
    "[Re: one]",
    "[two]",
    "[Re: two]",
    "[three]",
    "[Re: three]",
];

fn three_turns() -> Fixture {
    let fixture = Fixture::new();
    fixture.converse(&["one", "two", "three"]);
    fixture
}

/// Rewrites the file with the sections at these indexes, and then its draft.
fn arrange(fixture: &Fixture, order: &[usize]) {
    let text = fixture.read();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let sections = Document::parse(text.as_bytes()).sections;
    let mut new = lines[..sections[0].row].concat();
    for section in order.iter().map(|&at| &sections[at]).chain(sections.last()) {
        new += &lines[section.row..section.end_row].concat();
    }
    fs::write(&fixture.path, new).unwrap();
}

fn turn_with_a_tool_call() -> Fixture {
    let fixture = Fixture::new();
    let mut chat = fixture.open();
    let turn = Turn::start(&mut chat, "one");
    turn.call_tool("a", "ls");
    turn.finish_tool("a", "file.txt");
    turn.end("Done.");
    turn.draw(&mut chat);
    store::save_turns(&mut chat).unwrap();
    unlock(&chat);
    fixture
}

#[test]
fn unchanged_sections_give_their_exact_entries() {
    assert_eq!(replayed(&mut three_turns().open()), EXACT);
}

#[test]
fn an_unchanged_reply_keeps_its_tool_calls() {
    assert_eq!(
        replayed(&mut turn_with_a_tool_call().open()),
        ["[one]", "call a", "started a", "result a", "[Done.]"]
    );
}

#[test]
fn notes_and_blank_lines_around_a_section_are_not_edits() {
    let fixture = three_turns();
    fixture.replace("Re: two\n", "\nRe: two\n\n◇ A note.\n\n");
    assert_eq!(replayed(&mut fixture.open()), EXACT);
}

#[test]
fn an_edited_message_is_sent_as_its_text_and_its_reply_stays_exact() {
    let fixture = three_turns();
    fixture.replace("\ntwo\n", "\nsecond\n");
    let mut expected = EXACT;
    expected[2] = "second";
    assert_eq!(replayed(&mut fixture.open()), expected);
}

#[test]
fn an_edited_reply_is_sent_as_its_text_without_tool_calls() {
    let fixture = turn_with_a_tool_call();
    fixture.replace("Done.", "Not done.");
    let entries = replayed(&mut fixture.open());
    assert_eq!(entries.len(), 2, "{entries:?}");
    assert_eq!(entries[0], "[one]");
    assert!(
        entries[1].contains("ls") && entries[1].ends_with("Not done."),
        "{entries:?}"
    );
}

#[test]
fn a_deleted_exchange_is_left_out() {
    let fixture = three_turns();
    arrange(&fixture, &[0, 1, 4, 5]);
    assert_eq!(
        replayed(&mut fixture.open()),
        ["[one]", "[Re: one]", "[three]", "[Re: three]"]
    );
}

#[test]
fn deleting_half_of_an_exchange_leaves_the_other_half_exact() {
    for deleted in [2, 3] {
        let fixture = three_turns();
        let (mut order, mut expected) = (Vec::from_iter(0..6), EXACT.to_vec());
        order.remove(deleted);
        expected.remove(deleted);
        arrange(&fixture, &order);
        assert_eq!(replayed(&mut fixture.open()), expected);
    }
}

#[test]
fn an_exchange_that_was_moved_below_a_later_one_is_sent_as_its_text() {
    let fixture = three_turns();
    arrange(&fixture, &[2, 3, 0, 1, 4, 5]);
    assert_eq!(
        replayed(&mut fixture.open()),
        [
            "[two]",
            "[Re: two]",
            "one",
            "Re: one",
            "[three]",
            "[Re: three]"
        ]
    );
}

#[test]
fn a_duplicated_exchange_uses_its_record_once() {
    let fixture = three_turns();
    arrange(&fixture, &[0, 1, 0, 1]);
    assert_eq!(
        replayed(&mut fixture.open()),
        ["[one]", "[Re: one]", "one", "Re: one"]
    );
}

#[test]
fn a_file_converted_to_crlf_stays_exact_and_keeps_its_line_ends() {
    let fixture = Fixture::new();
    fixture.converse(&["a\n\nb"]);
    fs::write(&fixture.path, fixture.read().replace('\n', "\r\n")).unwrap();
    fixture.converse(&["c"]);
    assert_eq!(
        replayed(&mut fixture.open()),
        ["[a\n\nb]", "[Re: a\n\nb]", "[c]", "[Re: c]"]
    );
    assert!(!fixture.read().replace("\r\n", "").contains(['\r', '\n']));
}

#[test]
fn carriage_returns_in_a_buffer_are_not_edits() {
    let fixture = Fixture::new();
    fixture.converse(&["a\n\nb"]);
    let mut chat = fixture.open();
    chat.text
        .load(fixture.read().replace("a\n\nb\n", "a\r\n\r\nb\r\n").into());
    assert_eq!(replayed(&mut chat), ["[a\n\nb]", "[Re: a\n\nb]"]);
}

#[test]
fn a_message_that_quotes_a_header_stays_exact() {
    let fixture = Fixture::new();
    fixture.converse(&["a\n## Assistant\nb"]);
    assert_eq!(
        replayed(&mut fixture.open()),
        ["[a\n## Assistant\nb]", "[Re: a\n## Assistant\nb]"]
    );
}

#[test]
fn without_a_journal_every_section_is_sent_as_its_text() {
    let fixture = three_turns();
    fs::remove_dir_all(fixture.state().join("journal")).unwrap();
    assert_eq!(
        replayed(&mut fixture.open()),
        EXACT.map(|it| it.trim_matches(['[', ']']))
    );
}

#[test]
fn an_exchange_with_a_damaged_record_is_sent_as_its_text() {
    let fixture = three_turns();
    let mut journals = fs::read_dir(fixture.state().join("journal")).unwrap();
    let path = journals.next().unwrap().unwrap().path();
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace("[Re: two]", "\""),
    )
    .unwrap();
    assert_eq!(
        replayed(&mut fixture.open()),
        [
            "[one]",
            "[Re: one]",
            "two",
            "Re: two",
            "[three]",
            "[Re: three]"
        ]
    );
}

#[test]
fn an_edit_and_its_undo_are_both_noticed_after_an_earlier_replay() {
    let fixture = three_turns();
    let mut chat = fixture.open();
    assert_eq!(replayed(&mut chat), EXACT);
    let row = fixture.read().lines().position(|it| it == "one").unwrap();
    chat.text.edit([LineEdit::replace(row..row + 1, "eno")]);
    assert_eq!(replayed(&mut chat)[..2], ["eno", "[Re: one]"]);
    chat.text.edit([LineEdit::replace(row..row + 1, "one")]);
    assert_eq!(replayed(&mut chat), EXACT);
}

#[test]
fn a_history_prepared_turn_by_turn_equals_one_prepared_after_a_restart() {
    let fixture = Fixture::new();
    let mut chat = fixture.open();
    let journal = store::claim(&mut chat).unwrap().journal;
    journal
        .lock()
        .append(Record::Prefix(Prefix::default().into()));
    for message in ["one", "two", "three"] {
        converse(&mut chat, message);
        store::prepare_send(&chat);
    }
    let mut restarted = fixture.open();
    let reread = store::claim(&mut restarted).unwrap().journal;
    replay::prepare(restarted.text.bytes(), &mut reread.lock());
    for journal in [journal, reread] {
        let (_, history) = journal.lock().replayed.folded.take().unwrap();
        let texts: Vec<_> = history.messages().iter().map(|it| it.text()).collect();
        // The last exchange is left for the send.
        assert_eq!(texts, EXACT[..4]);
    }
}
