//! Whether text may be shown to the model, once its content is known.

use bstr::ByteSlice;
use vibing_core::message::Secrecy;
use vibing_core::options::Action;
use vibing_core::policy::{Access, Place};
use vibing_core::secrets::Scanner;

use super::{Gate, Refusal};
use crate::secrets;
use crate::workspace::UNNAMED;

/// How far into a file the key that marks a chat is looked for.
const FRONTMATTER_BYTES: usize = 2000;

impl Gate {
    /// Whether a file may be read with no question, as one of many: a search result, an open buffer.
    /// Being outside the project does not count against it, so authorise its folder first.
    pub fn may_read(&self, place: &Place) -> bool {
        let policy = self.compiled.lock().policy.clone();
        policy.may_read(place)
    }

    /// As [`Self::may_read`], for a search of `folder` that has been authorised.
    pub fn may_read_in(&self, place: &Place, folder: &Place) -> bool {
        let policy = self.compiled.lock().policy.clone();
        policy.may_read_in(place, Some(folder))
    }

    /// Whether text from a file that no call named may be shown, with no question.
    pub fn may_quote(&self, place: &Place) -> bool {
        self.may_read(place)
            && (self.site().holds(place)
                || self.verdict("Read", &[Access::Read(place.clone())]).action == Action::Allow)
    }

    /// Whether a rule may keep some files out of a search.
    pub fn hides_files(&self) -> bool {
        self.compiled.lock().policy.hides_files()
    }

    /// The scanner for a file's `text`. Source code is searched only for keys and tokens. A chat, a
    /// program's configuration and a buffer with no file are searched for passwords too.
    pub fn scanner_for(&self, place: &Place, text: &[u8]) -> Scanner {
        let start = &text[..text.len().min(FRONTMATTER_BYTES)];
        let is_chat = start.contains_str("\nvibing.nvim: true");
        if is_chat || self.site().may_hold_tokens(place) || place.resolved.ends_with(UNNAMED) {
            secrets::scanner(&self.site().folder, &self.chat.environment, "")
        } else {
            Scanner::certain()
        }
    }

    /// Whether a file is secret, by its name or by its `text`.
    pub fn is_secret(&self, place: &Place, text: &[u8]) -> bool {
        self.site().is_secret(place) || !self.scanner_for(place, text).find(text).is_empty()
    }

    /// Asks before `text`, which holds a secret, is shown as it is. Reading `place` must have been
    /// authorised already, which covers a file whose name says that it is secret.
    pub async fn authorise_text(
        &self,
        tool: &str,
        place: &Place,
        text: &[u8],
    ) -> Result<Secrecy, Refusal> {
        if !self.is_secret(place, text) {
            return Ok(Secrecy::Verbatim);
        } else if !self.site().is_secret(place) {
            (self.authorise(tool, &[Access::Secret(place.clone())], || None)).await?;
        }
        Ok(Secrecy::Secret)
    }
}
