//! What to tell of a library's error.

use std::error::Error;

/// The innermost cause. The layers around it say only that a request failed, and may quote an
/// address that holds a secret.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().unwrap_or(error).to_string()
}
