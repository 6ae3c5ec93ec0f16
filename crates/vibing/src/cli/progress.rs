//! Prints a turn as it runs. The reply goes to stdout, and all else to stderr.

use std::io::{self, IsTerminal};

use serde_json::{Value, json};
use vibing_protocol::{Progress, TurnResult};

use crate::terminal::{self, Style};

pub struct Printer {
    as_json: bool,
    /// A pipe gets each step only once it is whole, since a retry cannot take text back.
    is_live: bool,
    /// Whether some of the current step's text has been printed.
    has_streamed: bool,
    steps: Vec<String>,
    calls: Vec<Value>,
}

impl Printer {
    pub fn new(as_json: bool) -> Self {
        Self {
            as_json,
            is_live: io::stdout().is_terminal(),
            has_streamed: false,
            steps: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Text(text) if self.is_live => {
                self.has_streamed = true;
                self.print(&text);
            }
            Progress::Text(_) => {}
            Progress::Step(text) if text.is_empty() => {}
            Progress::Step(text) => {
                let rest = if std::mem::take(&mut self.has_streamed) {
                    ""
                } else {
                    &text
                };
                self.print(&format!("{rest}\n"));
                self.steps.push(text);
            }
            Progress::Call { name, summary, .. } => {
                terminal::styled_note(Style::Dim, &format!("⏺ {name}({summary})"));
                self.calls.push(json!({ "name": name, "summary": summary }));
            }
            Progress::CallFailed(message) => {
                terminal::styled_note(Style::Red, &format!("  ✗ {message}"))
            }
            Progress::Note(text) => terminal::styled_note(Style::Dim, &text),
            Progress::Approval { chat, approval } => {
                let how = format!(
                    "Answer in Neovim, or with `vibing approve {chat}` or `vibing deny {chat}`."
                );
                terminal::styled_note(Style::Bold, &format!("{}\n{how}", describe(&approval)));
            }
            Progress::Question { chat, text } => {
                terminal::styled_note(
                    Style::Bold,
                    &format!("{text}\nAnswer in Neovim, or with `vibing send {chat}`."),
                );
            }
        }
    }

    pub fn finish(self, result: &TurnResult) -> io::Result<()> {
        if !self.as_json {
            if !result.files.is_empty() {
                let (files, id) = (result.files.join(", "), &result.id);
                terminal::styled_note(
                    Style::Dim,
                    &format!(
                        "Changed {files}. `vibing diff {id}` shows how, and `vibing reject {id}` undoes it."
                    ),
                );
            }
            return Ok(());
        }
        let report = json!({
            "text": self.steps.join("\n\n"),
            "tool_calls": self.calls,
            "files": result.files,
            "usage": result.usage,
            "error": result.error,
            "chat": Some(&result.path).filter(|it| !it.is_empty()),
        });
        terminal::print(&format!("{report}\n"))
    }

    /// The turn goes on even if nobody reads its reply any more.
    fn print(&self, text: &str) {
        if !self.as_json {
            terminal::print(text).ok();
        }
    }
}

pub fn describe(approval: &vibing_protocol::Approval) -> String {
    let parts = [&approval.title, &approval.detail, &approval.reason].map(|it| it.trim_end());
    parts
        .into_iter()
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
