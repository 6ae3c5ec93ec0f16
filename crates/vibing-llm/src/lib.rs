//! Providers, streams, retries, models and prices.
//!
//! A conversation is always in the shape of the Messages API. What a server other than Claude
//! needs handed back, such as its reasoning, is kept in a block of type `reasoning` that names the
//! provider. That block goes to no other, so a chat can change provider at any turn.
//!
//! A key goes only to its own provider's address, and never into an [`Error`].

mod anthropic;
mod credentials;
mod error;
mod http;
mod models;
mod openai;
mod presets;
mod provider;
mod providers;
mod relay;
mod reply;
mod request;
mod retry;

pub use error::{Error, ErrorKind};
pub use http::{Http, client_builder};
pub use models::Model;
pub use provider::Provider;
pub use providers::Providers;
pub use relay::Relay;
pub use reply::{Progress, Reply, Stop};
pub use request::{Request, WebSearch};
