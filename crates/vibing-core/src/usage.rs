//! Tokens and money.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one request, or a sum of them, used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// The cost of the requests whose price is known.
    pub dollars: f64,
    /// Whether some request had no known price, so that `dollars` is only a lower bound.
    pub unpriced: bool,
    /// What those requests are assumed to have cost. It counts toward the budget, and is never shown
    /// as a cost.
    #[serde(skip)]
    pub assumed: f64,
}

impl Usage {
    /// All input. For one request, this is how full the context was.
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn tokens(&self) -> u64 {
        self.prompt() + self.output
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.dollars += other.dollars;
        self.unpriced |= other.unpriced;
        self.assumed += other.assumed;
    }
}
