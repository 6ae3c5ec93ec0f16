//! What the model is sent, and what that costs: `/context`, `/clear`, `/compact` and `/cost`.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use vibing_agent::engine::{self, Host};
use vibing_agent::tools;
use vibing_core::chat::mention::{self, Draft, Mention};
use vibing_core::chat::{LineEdit, usage_line};
use vibing_core::event::Event;
use vibing_core::options::ContextPosition;
use vibing_tools::user::{Answer, Approval, User};

use super::confirm;
use crate::approvals::OutsideChat;
use crate::chat::Chat;
use crate::identity::Records;
use crate::journal::{Journal, Record};
use crate::{Error, Result, job, replay, store};

pub fn add_context(chat: &mut Chat, argument: &str) -> Result<()> {
    let argument = argument.trim_start_matches("@file:").replace('"', "");
    let (Mention::File { path, lines }, false) = (Mention::file(&argument), argument.is_empty())
    else {
        return Err(Error::refused("/context takes a file or a folder."));
    };
    let workspace = chat.workspace()?;
    let place = workspace.place(&path);
    if !place.resolved.exists() {
        return Err(Error::refused(format!("There is no {path}.")));
    }
    let name = Some(workspace.name(&place.spelled)).filter(|it| !it.is_empty());
    let entry = Mention::File {
        path: name.unwrap_or(".".into()),
        lines,
    };
    let mut entries = chat.text.draft().context;
    entries.retain(|old| *old != entry);
    match chat.caller.app.options.chat.context_position {
        ContextPosition::Append => entries.push(entry),
        ContextPosition::Prepend => entries.insert(0, entry),
    }
    set_context(chat, &entries);
    Ok(())
}

pub fn clear_context(chat: &mut Chat) -> Result<()> {
    set_context(chat, &[]);
    chat.note("Nothing is attached.");
    Ok(())
}

/// Rewrites the draft's `Context:` line, and no other: the user may be typing.
fn set_context(chat: &mut Chat, entries: &[Mention]) {
    if chat.text.typed().is_none() {
        chat.text.set_draft(&Draft::default());
    }
    let document = chat.text.document();
    let Some(draft) = document.draft() else {
        return;
    };
    let rows: Vec<_> = draft.rows().collect();
    let is_gap = |index: usize| index + 1 < rows.len() && rows[index].1.is_empty();
    let listed = (0..rows.len())
        .rev()
        .filter(|&index| mention::is_context_line(&String::from_utf8_lossy(rows[index].1)));
    let removal = |index: usize| {
        LineEdit::delete(rows[index].0..rows[index].0 + 1 + usize::from(is_gap(index + 1)))
    };
    let mut edits: Vec<_> = listed.map(removal).collect();
    if !entries.is_empty() {
        let gap = if is_gap(0) { "" } else { "\n" };
        edits.push(LineEdit::insert(
            draft.row + 1,
            &format!("\n{}{gap}", mention::context_line(entries)),
        ));
    }
    chat.text.edit(edits);
}

pub fn compact(chat: &mut Chat, focus: &str) -> Result<()> {
    chat.require_idle()?;
    let (app, settings, focus) = (chat.caller.app.clone(), chat.settings()?, focus.to_owned());
    let Records {
        conversation,
        journal,
    } = store::claim(chat)?;
    replay::match_up(
        chat.text.bytes(),
        &chat.text.document().exchanges(),
        &mut journal.lock(),
    );
    let host = Arc::new(Quiet {
        user: OutsideChat(chat.caller.client.clone()),
        journal: journal.clone(),
    });
    chat.note("Compacting…");
    let work = async move {
        let turn = tools::open_turn(&app, &conversation, engine::new_id(), settings, host).await?;
        let mut history = replay::history(&turn, &mut journal.lock());
        turn.compact(&mut history, &focus).await
    };
    let done = "Compacted: the model now sees a summary. The file keeps everything.";
    job::start_command(chat, work, move |chat, ()| confirm(chat, done));
    Ok(())
}

pub fn show_cost(chat: &mut Chat) -> Result<()> {
    let usage = chat
        .records
        .as_ref()
        .map(|it| it.journal.lock().usage)
        .unwrap_or_default();
    let [input, cached, output] =
        [usage.prompt(), usage.cache_read, usage.output].map(usage_line::tokens);
    let (cost, today) = (
        usage_line::cost(&usage),
        usage_line::dollars(engine::spent_today(&chat.caller.app).known),
    );
    chat.note(&format!("This chat: {cost}, for {input} tokens in ({cached} from the cache) and {output} out.\nAll chats today: {today}."));
    Ok(())
}

/// Hosts work that has no reply to write in.
struct Quiet {
    user: OutsideChat,
    journal: Arc<Mutex<Journal>>,
}

#[async_trait]
impl User for Quiet {
    async fn approve(&self, approval: Approval) -> Answer {
        self.user.approve(approval).await
    }
}

impl Host for Quiet {
    fn event(&self, event: Event) {
        match event {
            Event::Entry(entry) => self.journal.lock().append(Record::Entry(entry)),
            Event::Usage { usage, .. } => self.journal.lock().append(Record::Usage(usage)),
            _ => {}
        }
    }
}
