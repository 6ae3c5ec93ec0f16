//! `/allow`, `/ask`, `/deny` and `/permissions`.

use std::sync::Arc;

use serde_json::json;
use vibing_core::chat::frontmatter::Value;
use vibing_core::options::{Action, PermissionMode};
use vibing_core::policy::{Lists, Widening};
use vibing_tools::gate::Gate;
use vibing_tools::user::Absent;

use crate::chat::Chat;
use crate::{Error, Result};

impl Chat {
    /// The gate of the running turn, so that a change holds at once; else one that asks nothing.
    pub fn gate(&mut self) -> Result<Arc<Gate>> {
        if let Some(turn) = self.live().and_then(|live| live.inner.lock().turn.clone()) {
            return Ok(turn.context.gate);
        }
        let (conversation, _) = self.identity()?;
        Ok(Arc::new(Gate::unasked(self.settings()?.gate_setup(
            &self.app,
            &conversation.id,
            Arc::new(Absent),
        ))?))
    }

    pub(super) fn change_list(&mut self, action: Action, rule: &str) -> Result<()> {
        let removed = rule.strip_prefix('-').map(str::trim);
        if let Some(rule) = removed
            && let mut lists = self.settings()?.lists
            && lists.check().is_err()
            && lists.remove(action, rule)
        {
            // No gate opens under an invalid rule. Whatever this widens is asked about at the next send.
            self.write_lists(&lists)?;
            return self.confirm(&format!("Removed {rule} from the {action} list."));
        }
        let gate = self.gate()?;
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
            notes.extend(self.apply(&gate, lists.clone())?);
            self.write_lists(&lists)?;
        }
        let listed = Some(gate.in_force().list(action).join(", ")).filter(|it| !it.is_empty());
        notes.insert(
            0,
            format!("{action}: {}", listed.as_deref().unwrap_or("nothing")),
        );
        self.confirm(&notes.join("\n"))
    }

    /// A list that is left out is as configured, and may follow the others, so all are written.
    fn write_lists(&mut self, lists: &Lists) -> Result<()> {
        [Action::Allow, Action::Ask, Action::Deny]
            .into_iter()
            .try_for_each(|action| {
                self.buffer.set(
                    &format!("permissions_{action}"),
                    Value::List(lists.list(action)),
                )
            })
    }

    /// With no argument the menu, with a mode's name that mode, and else what a call would get.
    pub(super) fn permissions(&mut self, argument: &str) -> Result<()> {
        let mut modes = PermissionMode::ALL.into_iter();
        if let Some(mode) = modes.find(|mode| mode.to_string().eq_ignore_ascii_case(argument)) {
            return self.set_permission_mode(mode);
        }
        match argument {
            // No gate is opened for it, so that an invalid rule can be removed there.
            "" => self.channel.emit("permissions", json!({})),
            call => {
                let explanation = self.gate()?.explain(call);
                self.channel.note(&explanation);
            }
        }
        Ok(())
    }

    fn set_permission_mode(&mut self, mode: PermissionMode) -> Result<()> {
        let gate = self.gate()?;
        let notes = self.apply(
            &gate,
            Lists {
                mode,
                ..gate.declared()
            },
        )?;
        // The original's spelling wins over ours, so a file that has it keeps it.
        let key = match self.buffer.frontmatter()?.permission_mode {
            Some(_) => "permission_mode",
            None => "permissions_mode",
        };
        self.buffer.set(key, Value::Text(&mode.to_string()))?;
        let mode = format!("The permission mode is {}.", gate.in_force().mode);
        self.confirm(&[vec![mode], notes].concat().join("\n"))
    }

    /// Gives a note for whatever the file declares that is still not in force.
    fn apply(&mut self, gate: &Gate, lists: Lists) -> Result<Vec<String>> {
        let withheld = gate.set_lists(lists.clone()).map_err(Error::refused)?;
        if let Some(live) = self.live() {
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
}

fn withheld_note(widening: &Widening) -> String {
    format!("Not in force, as it is not trusted: the file {widening}")
}
