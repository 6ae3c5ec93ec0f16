//! What one request has cost, also if it is cancelled, breaks off, or goes to a model of unknown price.

use vibing_core::message::Message;
use vibing_core::usage::Usage;
use vibing_llm::{Model, Progress, Provider, Request};

/// For estimates, where the server has not said how many tokens there were.
const BYTES_PER_TOKEN: usize = 4;

/// Follows a request. An attempt that the server began to answer is paid for, so if it is retried, or
/// this is dropped before [`Self::finish`], its usage goes to `abandoned`.
pub struct Tally<'a, F: FnMut(Usage)> {
    provider: &'a Provider,
    request: &'a Request<'a>,
    abandoned: F,
    /// What the server had counted when the current attempt began.
    started: Option<Usage>,
    streamed_bytes: usize,
}

impl<'a, F: FnMut(Usage)> Tally<'a, F> {
    pub fn new(provider: &'a Provider, request: &'a Request<'a>, abandoned: F) -> Self {
        Self {
            provider,
            request,
            abandoned,
            started: None,
            streamed_bytes: 0,
        }
    }

    pub fn observe(&mut self, progress: &Progress) {
        match *progress {
            Progress::Text(text) | Progress::Thinking(text) => self.streamed_bytes += text.len(),
            Progress::ToolInput(bytes) => self.streamed_bytes += bytes,
            Progress::Started(usage) => *self.started.get_or_insert_default() += usage,
            Progress::Retry { .. } => self.abandon(),
            Progress::ToolCall(_) => {}
        }
    }

    /// Takes the usage of the whole reply, and adds what it is assumed to cost if that is unknown.
    pub fn finish(mut self, usage: Usage) -> Usage {
        let counted = if usage.tokens() > 0 {
            usage
        } else {
            self.estimate()
        };
        (self.started, self.streamed_bytes) = (None, 0);
        self.with_assumed_cost(usage, counted)
    }

    fn abandon(&mut self) {
        if self.started.is_some() || self.streamed_bytes > 0 {
            let usage = self.model().priced(self.estimate());
            let usage = self.with_assumed_cost(usage, usage);
            (self.started, self.streamed_bytes) = (None, 0);
            (self.abandoned)(usage);
        }
    }

    fn model(&self) -> Model {
        self.provider.model(self.request.model)
    }

    /// The tokens of the current attempt so far.
    fn estimate(&self) -> Usage {
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let mut usage = self.started.unwrap_or_default();
        if usage.prompt() == 0 {
            // An image has far fewer tokens than its bytes suggest.
            let window = self.model().context_window;
            let messages = self.request.messages.iter().map(Message::json);
            let bytes = self.request.system.len() + messages.map(str::len).sum::<usize>();
            usage.input = tokens(bytes).min(window);
        }
        usage.output = usage.output.max(tokens(self.streamed_bytes));
        usage
    }

    /// A hosted model of unknown price counts as the most expensive one. A local one is free.
    fn with_assumed_cost(&self, usage: Usage, counted: Usage) -> Usage {
        let is_hosted = || {
            self.provider.takes_key()
                || !vibing_tools::address::is_private_host(self.provider.host())
        };
        if !usage.unpriced || !is_hosted() {
            return usage;
        }
        let priced = self.model().priced(counted);
        let assumed = if priced.dollars > counted.dollars {
            priced.dollars
        } else {
            Model::highest_cost(counted)
        };
        Usage { assumed, ..usage }
    }
}

impl<F: FnMut(Usage)> Drop for Tally<'_, F> {
    fn drop(&mut self) {
        self.abandon();
    }
}
