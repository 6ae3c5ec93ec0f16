//! What the model is told besides the user's words: the prompt, the project's instructions and
//! extensions, the state of the editor, and what a message mentions.

mod attach;
mod diff;
mod extensions;
mod instructions;
pub(crate) mod memory;
mod situation;
mod surroundings;

pub use attach::compose;
pub use diff::diff;
pub use extensions::{Extension, Extensions, Kind};
pub use situation::{Situation, language_name, lost_edits, once, rejects, tells_of_rejects};
pub use surroundings::{look_around, named_code};
