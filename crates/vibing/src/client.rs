//! A command's connection to the server. Closing it withdraws the request that is under way.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::block_in_place;
use vibing_core::environment::Environment;
use vibing_protocol::{Call, Hello, Progress, Reply, Request, SessionsRequest, VERSION};

use crate::Failure;
use crate::address::Address;

pub struct Connection(BufReader<UnixStream>);

/// The lines that a command reads. It has no views, so other updates are not for it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Reply(Reply),
    Progress { params: Progress },
    Other {},
}

impl Connection {
    pub fn new(stream: std::os::unix::net::UnixStream) -> Result<Self, Failure> {
        stream.set_nonblocking(true)?;
        Ok(Self(BufReader::new(UnixStream::from_std(stream)?)))
    }

    /// Starts the server if none runs.
    pub async fn open() -> Result<Self, Failure> {
        Self::new(block_in_place(|| Address::new().connect_or_start())?)?
            .greet()
            .await
    }

    pub async fn if_running() -> Result<Option<Self>, Failure> {
        let address = Address::new();
        Ok(
            match block_in_place(|| address.connect_to(&address.socket))? {
                Some(stream) => Some(Self::new(stream)?.greet().await?),
                None => None,
            },
        )
    }

    async fn greet(mut self) -> Result<Self, Failure> {
        let hello = Hello {
            version: VERSION.into(),
            folder: std::env::current_dir()
                .map_err(|error| format!("cannot find the current folder: {error}"))?,
            ..Hello::default()
        };
        let mut call = Call::new(0, &Request::Hello(hello));
        call.text = Some(Environment::from_iter(std::env::vars_os()).encode().into());
        self.call(&call, drop).await?;
        Ok(self)
    }

    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        request: SessionsRequest,
    ) -> Result<T, Failure> {
        self.follow(request, drop).await
    }

    pub async fn follow<T: DeserializeOwned>(
        &mut self,
        request: SessionsRequest,
        on_progress: impl FnMut(Progress),
    ) -> Result<T, Failure> {
        let result = self
            .call(&Call::new(0, &Request::Sessions(request)), on_progress)
            .await?;
        Ok(serde_json::from_value(result)?)
    }

    pub async fn call(
        &mut self,
        call: &Call,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Value, Failure> {
        let mut line = serde_json::to_vec(call)?;
        line.push(b'\n');
        self.0.write_all(&line).await?;
        loop {
            line.clear();
            if self.0.read_until(b'\n', &mut line).await? == 0 {
                return Err("the server has stopped".into());
            }
            match serde_json::from_slice(&line)? {
                Line::Reply(Reply {
                    error: Some(error), ..
                }) => return Err(error.into()),
                Line::Reply(reply) => return Ok(reply.result),
                Line::Progress { params } => on_progress(params),
                Line::Other {} => {}
            }
        }
    }

    /// Waits until the server has closed the connection.
    pub async fn closed(mut self) {
        tokio::io::copy(&mut self.0, &mut tokio::io::sink())
            .await
            .ok();
    }
}
