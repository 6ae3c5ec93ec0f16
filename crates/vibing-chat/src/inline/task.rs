//! What the model is asked for each action.

use vibing_protocol::{Action, Task};

/// Comes ahead of the user's own words.
pub fn request(action: Action) -> Option<&'static str> {
    match action {
        Action::Fix => Some("Fix what is wrong in this code."),
        Action::Feat => Some("Implement what this code calls for."),
        Action::Refactor => Some("Make this code clearer, and keep its behaviour."),
        Action::Test => Some("Write tests for this code, where this project keeps its tests."),
        Action::Explain => Some("Explain this code."),
        Action::Review => Some("Review this code, and propose each finding."),
        Action::Free | Action::Apply | Action::Query | Action::FollowUp => None,
    }
}

/// The whole request in words.
pub fn words(task: &Task) -> String {
    let words = [request(task.action).unwrap_or_default(), &task.instruction];
    words.join(" ").trim().into()
}
