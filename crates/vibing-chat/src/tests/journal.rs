use std::fs;
use std::io::Write;
use std::path::PathBuf;

use tempfile::TempDir;
use vibing_core::digest::Digest;
use vibing_core::history::{Entry, Prefix};
use vibing_core::usage::Usage;
use vibing_protocol::ChatId;

use super::fixture::describe;
use crate::journal::{Journal, Record, Sent};

struct State(TempDir);

impl State {
    /// A state folder whose journal has `records`.
    fn with(records: impl IntoIterator<Item = Record>) -> Self {
        let state = Self(tempfile::tempdir().unwrap());
        let mut journal = state.locked();
        for record in records {
            journal.append(record);
        }
        assert_eq!(journal.notice, None);
        journal.unlock();
        state
    }

    fn journal(&self) -> Journal {
        Journal::at(self.0.path(), "chat")
    }

    fn locked(&self) -> Journal {
        let mut journal = self.journal();
        assert!(journal.lock().unwrap());
        journal
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("journal/chat.jsonl")
    }

    fn read(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn append_raw(&self, text: &str) {
        let mut file = fs::File::options().append(true).open(self.file()).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }
}

fn sent(text: &str) -> Record {
    Record::Sent(Sent {
        turn: "turn".into(),
        after: None,
        path: format!("{text}.vibing").into(),
        time: "2025-01-02 03:04:05".into(),
        text: text.into(),
        digest: Digest::of(text),
    })
}

fn shown(keep: usize, text: &str) -> Record {
    Record::Shown {
        keep,
        text: text.into(),
    }
}

fn exchange(text: &str) -> Vec<Record> {
    vec![
        sent(text),
        Record::Entry(Entry::said(text)),
        shown(0, "reply"),
        Record::Entry(Entry::visible_reply("reply")),
        Record::Ended(Digest::of("reply")),
    ]
}

fn messages(journal: &Journal) -> Vec<&str> {
    journal
        .exchanges
        .iter()
        .map(|it| it.sent.text.as_str())
        .collect()
}

#[test]
fn records_read_back_as_they_were_written() {
    let usage = Usage {
        input: 3,
        dollars: 0.25,
        ..Usage::default()
    };
    let prefix = Prefix {
        system: "system".into(),
        ..Prefix::default()
    };
    let reads = [("file".to_owned(), Digest::of("content"))];
    let text = "two\nlines, \"quoted\", 日本語";
    let others = [
        Record::Prefix(prefix.clone().into()),
        Record::Usage(usage),
        Record::Usage(usage),
        Record::Reads(reads.clone().into()),
        Record::Queued("later".into()),
    ];
    let state = State::with(exchange(text).into_iter().chain(others));

    let journal = state.locked();
    assert_eq!(journal.notice, None);
    assert_eq!(messages(&journal), [text]);
    let exchange = &journal.exchanges[0];
    let (message, reply) = exchange.halves();
    assert_eq!(message.iter().map(describe).collect::<Vec<_>>(), [text]);
    assert_eq!(reply.iter().map(describe).collect::<Vec<_>>(), ["reply"]);
    assert_eq!(exchange.reply, Some(Digest::of("reply")));
    assert_eq!(exchange.unsaved.as_ref().unwrap().shown, "reply");
    assert_eq!(journal.prefix.as_deref(), Some(&prefix));
    assert_eq!((journal.usage.input, journal.usage.dollars), (6, 0.5));
    assert_eq!(journal.reads, reads.into());
    assert_eq!(journal.queued, ["later"]);
}

#[test]
fn shown_text_is_never_cut_inside_a_character() {
    let state = State::with([sent("one"), shown(0, "aé"), shown(2, "b"), shown(99, "c")]);
    assert_eq!(
        state.locked().exchanges[0].unsaved.as_ref().unwrap().shown,
        "abc"
    );
}

#[test]
fn only_the_entries_are_kept_once_the_file_has_the_text() {
    let state = State::with([exchange("one"), vec![Record::Filed], exchange("two")].concat());
    let journal = state.locked();
    assert_eq!(messages(&journal), ["", "two"]);
    assert!(journal.exchanges[0].unsaved.is_none());
    assert_eq!(journal.exchanges[0].entries.len(), 2);
    assert!(journal.exchanges[1].unsaved.is_some());
}

#[test]
fn a_queued_message_waits_until_it_is_sent_or_returned() {
    let queued = |text: &str| Record::Queued(text.into());
    let state = State::with([queued("one"), queued("two"), queued("two"), sent("two")]);
    assert_eq!(state.locked().queued, ["one", "two"]);
    state.locked().append(Record::Returned);
    assert!(state.locked().queued.is_empty());
}

#[test]
fn a_last_record_that_is_torn_at_any_byte_is_dropped() {
    let state = State::with(exchange("one"));
    let intact = state.read();
    let record = serde_json::to_vec(&sent("twö")).unwrap();
    for length in 1..=record.len() {
        fs::write(
            state.file(),
            [intact.as_bytes(), &record[..length]].concat(),
        )
        .unwrap();
        let journal = state.locked();
        assert_eq!(messages(&journal), ["one"]);
        assert!(!journal.exchanges[0].void);
        assert!(journal.notice.unwrap().contains("half-written"));
        assert_eq!(state.read(), intact);
    }
}

#[test]
fn records_written_after_a_torn_one_are_readable() {
    let state = State::with(exchange("one"));
    state.append_raw("{\"sent\":{\"tu");
    state.locked().append(sent("two"));
    let journal = state.locked();
    assert_eq!(messages(&journal), ["one", "two"]);
    assert_eq!(journal.notice, None);
}

#[test]
fn a_damaged_record_voids_only_its_own_exchange() {
    let state = State::with(["one", "two", "three"].into_iter().flat_map(exchange));
    let mut lines: Vec<_> = state.read().lines().map(|it| format!("{it}\n")).collect();
    let second = lines
        .iter()
        .position(|it| it.contains("two.vibing"))
        .unwrap();
    lines[second + 1] = "\0\0 not JSON\n".into();
    fs::write(state.file(), lines.concat()).unwrap();

    let journal = state.locked();
    let void: Vec<_> = journal.exchanges.iter().map(|it| it.void).collect();
    assert_eq!(void, [false, true, false]);
    assert!(journal.notice.unwrap().contains("damaged"));
    assert_eq!(state.read(), lines.concat());
}

#[test]
fn damage_is_reported_once() {
    let state = State::with(exchange("one"));
    state.append_raw("not JSON\n");
    let mut journal = state.locked();
    assert!(journal.notice.take().is_some());
    journal.unlock();
    journal.release();
    assert!(journal.lock().unwrap());
    assert_eq!(journal.notice, None);
}

#[test]
fn a_journal_of_a_newer_version_is_refused_and_left_alone() {
    let state = State::with([]);
    let newer = "{\"version\":2}\n{\"unknown\":1}\n{\"torn";
    state.append_raw(newer);
    let mut journal = state.journal();
    for _ in 0..2 {
        let error = journal.lock().unwrap_err().to_string();
        assert!(error.contains("newer vibing.nvim"), "{error}");
        journal.append(sent("one"));
    }
    assert_eq!(state.read(), newer);
}

#[test]
fn the_version_is_written_once_at_the_start() {
    let state = State::with([sent("one")]);
    state.locked().append(sent("two"));
    assert!(state.read().starts_with("{\"version\":1}\n"));
    assert_eq!(state.read().matches("version").count(), 1);
}

#[test]
fn the_lock_has_one_holder_until_it_unlocks_or_dies() {
    let state = State::with([]);
    let (mut first, mut second) = (state.locked(), state.journal());
    assert!(first.lock().unwrap());
    assert!(!second.lock().unwrap());
    first.unlock();
    assert!(second.lock().unwrap());
    assert!(!first.lock().unwrap());
    drop(second);
    assert!(first.lock().unwrap());
}

#[test]
fn locking_reads_what_others_have_added() {
    let state = State::with([sent("one")]);
    let mut journal = state.locked();
    journal.unlock();
    state.locked().append(sent("two"));
    assert!(journal.lock().unwrap());
    assert_eq!(messages(&journal), ["one", "two"]);
}

#[test]
fn a_journal_that_was_deleted_starts_again() {
    let state = State::with(exchange("one"));
    let mut journal = state.locked();
    journal.unlock();
    fs::remove_file(state.file()).unwrap();
    assert!(journal.lock().unwrap());
    assert!(journal.exchanges.is_empty());
}

#[test]
fn appending_without_the_lock_writes_nothing_and_leaves_a_notice() {
    let state = State::with([]);
    let mut journal = state.journal();
    journal.append(sent("one"));
    assert_eq!(messages(&journal), ["one"]);
    assert!(journal.notice.unwrap().contains("not locked"));
    assert_eq!(state.read(), "");
}

#[test]
fn a_released_journal_is_read_again_without_counting_usage_twice() {
    let usage = Usage {
        output: 5,
        ..Usage::default()
    };
    let state = State::with([sent("one"), Record::Usage(usage)]);
    let mut journal = state.locked();
    journal.unlock();
    journal.release();
    assert_eq!((journal.exchanges.len(), journal.usage), (0, usage));
    assert!(journal.lock().unwrap());
    assert_eq!((journal.exchanges.len(), journal.usage), (1, usage));
}

#[test]
fn a_copy_has_the_same_records_and_its_own_lock_and_future() {
    let (state, id) = (State::with(exchange("one")), ChatId::of("copy"));
    let (original, before) = (state.locked(), state.read());
    original.copy_to(&id).unwrap();
    let mut copy = Journal::at(state.0.path(), id.as_str());
    assert!(copy.lock().unwrap());
    copy.append(sent("two"));
    assert_eq!(messages(&copy), ["one", "two"]);
    assert_eq!(state.read(), before);
}

#[test]
fn copying_a_missing_journal_creates_nothing() {
    let (state, id) = (tempfile::tempdir().unwrap(), ChatId::of("copy"));
    Journal::at(state.path(), "chat").copy_to(&id).unwrap();
    assert!(!Journal::at(state.path(), id.as_str()).exists());
}

#[test]
fn the_last_path_is_readable_while_another_holds_the_lock() {
    let state = State::with([exchange("one"), exchange("two")].concat());
    let _holder = state.locked();
    assert_eq!(state.journal().last_path(), Some("two.vibing".into()));
}

#[test]
fn an_exchange_that_lost_a_record_is_never_marked_as_complete() {
    let state = State::with([sent("one")]);
    let mut journal = state.journal();
    // Without the lock, the write fails.
    journal.append(shown(0, "Lost"));
    assert!(journal.lock().unwrap());
    journal.append(Record::Ended(Digest::of("Lost")));
    for record in exchange("two") {
        journal.append(record);
    }
    journal.unlock();
    let exchanges = state.locked().exchanges;
    let is_complete: Vec<_> = exchanges.iter().map(|it| it.reply.is_some()).collect();
    assert_eq!(is_complete, [false, true]);
}
