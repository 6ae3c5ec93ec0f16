//! What the model is asked for each action.

use vibing_protocol::{Action, Task};

/// Comes ahead of the user's own words.
pub fn request(task: &Task) -> Option<&'static str> {
    match task.action {
        Action::Fix => Some("Fix what is wrong in this code."),
        Action::Feat => Some("Implement what this code calls for."),
        Action::Refactor => Some("Make this code clearer, and keep its behaviour."),
        Action::Test => Some("Write tests for this code, where this project keeps its tests."),
        Action::Explain => Some("Explain this code."),
        Action::Review if is_about_changes(task) => {
            Some("Review these changes, and propose each finding.")
        }
        Action::Review => Some("Review this code, and propose each finding."),
        Action::Free | Action::Apply | Action::Query | Action::FollowUp => None,
    }
}

/// Whether it asks for a review of what git shows as changed.
pub fn is_about_changes(task: &Task) -> bool {
    const WORDS: &str = "branch changes commit commits diff pr pull staged uncommitted unstaged";
    task.action == Action::Review && has_any_word(&task.instruction, WORDS)
}

/// `words` are separated by spaces.
pub fn has_any_word(text: &str, words: &str) -> bool {
    let mut own = text.split(|it: char| !it.is_alphanumeric());
    own.any(|word| words.split(' ').any(|it| it.eq_ignore_ascii_case(word)))
}

/// The whole request in words.
pub fn words(task: &Task) -> String {
    let words = [request(task).unwrap_or_default(), &task.instruction];
    words.join(" ").trim().into()
}
