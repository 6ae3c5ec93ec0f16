//! The one table of model aliases, limits and prices.

use vibing_core::usage::Usage;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub id: String,
    pub context_window: u64,
    pub max_output: u64,
    pub(crate) thinking: Thinking,
    price: Option<Price>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Thinking {
    /// Claude decides how much to think, guided by the effort.
    Adaptive,
    /// Refuses both adaptive thinking and an effort.
    Off,
    /// Left to the server, which is told an effort if there is one.
    Unspecified,
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    surcharge: Option<Surcharge>,
}

/// What the prices are multiplied by once a prompt is longer than `above` tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

const CACHE_WRITE_FACTOR: f64 = 1.25;
const HAIKU: Option<Surcharge> = Some(Surcharge {
    above: 100_000,
    input: 5.0,
    output: 5.0,
});
const GPT: Option<Surcharge> = Some(Surcharge {
    above: 272_000,
    input: 2.0,
    output: 1.5,
});

const ALIASES: [(&str, &str); 4] = [
    ("sonnet", "claude-sonnet-5-6"),
    ("opus", "claude-opus-5-6"),
    ("haiku", "claude-haiku-5-5"),
    ("fable", "claude-fable-5-2"),
];

/// Id, context window, most output, thinking, and the price of input, output and cache reads.
type Row = (
    &'static str,
    u64,
    u64,
    Thinking,
    [f64; 3],
    Option<Surcharge>,
);

#[rustfmt::skip]
const MODELS: [Row; 12] = {
    use Thinking::{Adaptive, Off, Unspecified};
    [
        ("claude-sonnet-5-6",     1_000_000, 128_000, Adaptive,    [2.00, 10.00, 0.100], None),
        ("claude-opus-5-6",       1_000_000, 128_000, Adaptive,    [4.00, 20.00, 0.200], None),
        ("claude-haiku-5-5",      1_000_000, 128_000, Adaptive,    [0.10,  0.50, 0.010], HAIKU),
        ("claude-fable-5-2",      1_000_000, 128_000, Adaptive,    [8.00, 40.00, 0.200], None),
        ("claude-haiku-4-5",        200_000,  64_000, Off,         [1.00,  5.00, 0.100], None),
        ("gpt-6-sol",               922_000, 128_000, Unspecified, [2.00, 10.00, 0.200], GPT),
        ("gpt-6.1-terra",           922_000, 128_000, Unspecified, [1.00,  5.00, 0.050], GPT),
        ("gpt-6-luna",              922_000, 128_000, Unspecified, [0.10,  0.50, 0.010], GPT),
        ("deepseek-flash",        1_000_000, 393_216, Unspecified, [0.30,  1.20, 0.006], None),
        ("deepseek-v4-pro",       1_000_000, 393_216, Unspecified, [1.32,  3.96, 0.044], None),
        ("gemini-3.8-flash",      1_048_576,  65_536, Unspecified, [0.75,  3.75, 0.075], None),
        ("gemini-3.5-flash-lite", 1_048_576,  65_536, Unspecified, [0.30,  2.50, 0.030], None),
    ]
};

/// The id that one of Claude's aliases stands for.
pub(crate) fn alias(name: &str) -> Option<&'static str> {
    let mut aliases = ALIASES.iter();
    let found = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name));
    found.map(|&(_, id)| id)
}

pub(crate) fn aliases() -> Vec<String> {
    ALIASES.map(|(alias, _)| alias.into()).into()
}

impl Model {
    /// A model that is not in the table gets modest limits and no price.
    pub fn named(name: &str) -> Self {
        let id = alias(name).unwrap_or(name);
        let undated = id.split_once("-20").map_or(id, |(stem, _date)| stem);
        match MODELS.iter().find(|row| row.0 == undated) {
            Some(&(_, context_window, max_output, thinking, prices, surcharge)) => Self {
                id: id.into(),
                context_window,
                max_output,
                thinking,
                price: Some(Price {
                    input: prices[0],
                    output: prices[1],
                    cache_read: prices[2],
                    surcharge,
                }),
            },
            None => Self {
                id: id.into(),
                context_window: 128_000,
                max_output: 32_000,
                thinking: Thinking::Unspecified,
                price: None,
            },
        }
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.id.contains("claude")
    }

    pub(crate) fn input_price(&self) -> f64 {
        self.price.map_or(f64::INFINITY, |price| price.input)
    }

    /// What `usage` would cost with the most expensive model whose price is known.
    pub fn highest_cost(usage: Usage) -> f64 {
        let tokens = Usage {
            dollars: 0.0,
            ..usage
        };
        let costs = MODELS
            .iter()
            .map(|row| Self::named(row.0).priced(tokens).dollars);
        costs.fold(0.0, f64::max)
    }

    /// Adds the cost of its tokens to the usage of one request. No tokens means that the server
    /// did not say.
    pub fn priced(&self, mut usage: Usage) -> Usage {
        let Some(price) = self.price.filter(|_| usage.tokens() > 0) else {
            usage.unpriced = true;
            return usage;
        };
        let fresh = usage.input as f64 + usage.cache_write as f64 * CACHE_WRITE_FACTOR;
        let mut input = fresh * price.input + usage.cache_read as f64 * price.cache_read;
        let mut output = usage.output as f64 * price.output;
        if let Some(surcharge) = price.surcharge.filter(|tier| usage.prompt() > tier.above) {
            input *= surcharge.input;
            output *= surcharge.output;
        }
        usage.dollars += (input + output) / 1e6;
        usage
    }
}
