//! `/allow`, `/ask`, `/deny` and `/permissions`.

use std::sync::Arc;

use vibing_core::chat::frontmatter::Value;
use vibing_core::options::{Action, PermissionMode};
use vibing_core::policy::{Lists, Widening};
use vibing_protocol::Update;
use vibing_tools::gate::Gate;
use vibing_tools::user::Absent;

use super::confirm;
use crate::chat::Chat;
use crate::{Error, Result, identity};

/// The gate of the running turn, so that a change holds at once; else one that asks nothing.
fn open_gate(chat: &mut Chat) -> Result<Arc<Gate>> {
    if let Some(turn) = chat.live().and_then(|live| live.inner.lock().turn.clone()) {
        return Ok(turn.context.gate);
    }
    let conversation = identity::ensure(chat)?.conversation;
    Ok(Arc::new(Gate::unasked(chat.settings()?.gate_setup(
        &chat.caller.app,
        &conversation.id,
        Arc::new(Absent),
    ))?))
}

pub fn change_list(chat: &mut Chat, action: Action, rule: &str) -> Result<()> {
    let removed = rule.strip_prefix('-').map(str::trim);
    if let Some(rule) = removed
        && let mut lists = chat.settings()?.lists
        && lists.check().is_err()
        && lists.remove(action, rule)
    {
        // No gate opens under an invalid rule. Whatever this widens is asked about at the next send.
        write_lists(chat, &lists)?;
        return confirm(chat, &format!("Removed {rule} from the {action} list."));
    }
    let gate = open_gate(chat)?;
    let mut lists = gate.declared();
    let mut notes = match removed {
        _ if rule.is_empty() => gate.withheld().iter().map(withheld_note).collect(),
        Some(rule) if lists.remove(action, rule) => Vec::new(),
        Some(rule) => {
            return Err(Error::refused(format!(
                "`{rule}` is not in the {action} list."
            )));
        }
        None => lists.add(action, rule)?,
    };
    if !rule.is_empty() {
        notes.extend(apply(chat, &gate, lists.clone())?);
        write_lists(chat, &lists)?;
    }
    let listed = Some(gate.in_force().list(action).join(", ")).filter(|it| !it.is_empty());
    notes.insert(
        0,
        format!("{action}: {}", listed.as_deref().unwrap_or("nothing")),
    );
    confirm(chat, &notes.join("\n"))
}

/// A list that is left out is as configured, and may follow the others, so all are written.
fn write_lists(chat: &mut Chat, lists: &Lists) -> Result<()> {
    [Action::Allow, Action::Ask, Action::Deny]
        .into_iter()
        .try_for_each(|action| {
            chat.text.set(
                &format!("permissions_{action}"),
                Value::List(lists.list(action)),
            )
        })
}

/// With no argument the menu, with a mode's name that mode, and else what a call would get.
pub fn permissions(chat: &mut Chat, argument: &str) -> Result<()> {
    let mut modes = PermissionMode::ALL.into_iter();
    if let Some(mode) = modes.find(|mode| mode.to_string().eq_ignore_ascii_case(argument)) {
        return set_permission_mode(chat, mode);
    }
    match argument {
        // No gate is opened for it, so that an invalid rule can be removed there.
        "" => chat.text.tell_active(&Update::OpenPermissions {}),
        call => {
            let explanation = open_gate(chat)?.explain(call);
            chat.note(&explanation);
        }
    }
    Ok(())
}

fn set_permission_mode(chat: &mut Chat, mode: PermissionMode) -> Result<()> {
    let gate = open_gate(chat)?;
    let notes = apply(
        chat,
        &gate,
        Lists {
            mode,
            ..gate.declared()
        },
    )?;
    // The original's spelling wins over ours, so a file that has it keeps it.
    let key = match chat.text.frontmatter()?.permission_mode {
        Some(_) => "permission_mode",
        None => "permissions_mode",
    };
    chat.text.set(key, Value::Text(&mode.to_string()))?;
    let mode = format!("The permission mode is {}.", gate.in_force().mode);
    confirm(chat, &[vec![mode], notes].concat().join("\n"))
}

/// Returns a note for whatever the file declares that is still not in force.
fn apply(chat: &mut Chat, gate: &Gate, lists: Lists) -> Result<Vec<String>> {
    let withheld = gate.set_lists(lists.clone()).map_err(Error::refused)?;
    if let Some(live) = chat.live() {
        live.adjust(move |turn| {
            // A turn that was still opening has another gate.
            let gate = &turn.context.gate;
            if let Err(error) = gate.set_lists(lists) {
                tracing::warn!(%error, "the turn keeps its rules");
            }
            turn.situation.set_permissions(&gate.in_force());
        });
    }
    Ok(withheld.iter().map(withheld_note).collect())
}

fn withheld_note(widening: &Widening) -> String {
    format!("Not in force, as it is not trusted: the file {widening}")
}
