//! What reaches a model: our own requests to its API, or another program.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use vibing_core::history::History;
use vibing_llm::{Progress, Reply, Request};

use super::Turn;
use crate::Result;

pub type Report<'a> = dyn FnMut(Progress) + Send + 'a;

/// The loop, the tools and the gate are the same for every engine.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Gets one reply. `request` is made from `history`.
    async fn send(
        &self,
        turn: &Turn,
        history: &History,
        request: &Request<'_>,
        report: &mut Report<'_>,
    ) -> Result<Reply>;

    /// The same engine for another history, as for a subagent.
    fn apart(&self) -> Arc<dyn Engine>;

    /// Called once the reply has been added to `history`.
    fn replied(&self, _turn: &Turn, _history: &mut History) {}

    /// Ends whatever it keeps running between requests.
    fn release(&self) {}

    /// The `claude` program, if requests go through it.
    fn program(&self) -> Option<&Path> {
        None
    }
}

/// Sends requests to the turn's provider.
pub struct Api;

#[async_trait]
impl Engine for Api {
    async fn send(
        &self,
        turn: &Turn,
        _: &History,
        request: &Request<'_>,
        report: &mut Report<'_>,
    ) -> Result<Reply> {
        Ok(turn.provider.send(request, report).await?)
    }

    fn apart(&self) -> Arc<dyn Engine> {
        Arc::new(Self)
    }
}
