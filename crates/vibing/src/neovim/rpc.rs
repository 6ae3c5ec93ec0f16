//! A msgpack-RPC connection, which makes calls and takes their answers.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use rmpv::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::ReadHalf;
use tokio::sync::{mpsc, oneshot};

const REQUEST: u64 = 0;
const RESPONSE: u64 = 1;
const NOTIFICATION: u64 = 2;
const READ_BYTES: usize = 64 << 10;

/// A result, or Neovim's error. It fails if the connection closes first, and may be dropped.
pub type Answer = oneshot::Receiver<Result<Value, Value>>;

#[derive(Clone)]
pub struct Connection {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    expected: Arc<Expected>,
}

#[derive(Default)]
struct Expected {
    next_id: AtomicU32,
    answers: Mutex<HashMap<u32, oneshot::Sender<Result<Value, Value>>>>,
}

impl Connection {
    pub async fn open(socket: &Path) -> io::Result<Self> {
        let mut stream = UnixStream::connect(socket).await?;
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let expected = Arc::<Expected>::default();
        let awaited = expected.clone();
        tokio::spawn(async move {
            let (reader, mut writer) = stream.split();
            let write = async {
                while let Some(message) = queue.recv().await {
                    writer.write_all(&message).await?;
                }
                Ok(())
            };
            let ended = tokio::select! {
                ended = write => ended,
                ended = awaited.read(reader) => ended,
            };
            tracing::debug!(?ended, "the editor's connection closed");
            queue.close();
            awaited.answers.lock().clear();
        });
        Ok(Self { outgoing, expected })
    }

    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed()
    }

    /// An id, and the answer that a notification of `[id, value]` will bring.
    pub fn expect(&self) -> (u32, Answer) {
        let id = self.expected.next_id.fetch_add(1, Relaxed);
        let (sender, answer) = oneshot::channel();
        let mut answers = self.expected.answers.lock();
        answers.retain(|_, waiting| !waiting.is_closed());
        if self.is_open() {
            answers.insert(id, sender);
        }
        (id, answer)
    }

    pub fn call(&self, method: &str, arguments: Vec<Value>) -> Answer {
        let (id, answer) = self.expect();
        let request = vec![REQUEST.into(), id.into(), method.into(), arguments.into()];
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &Value::Array(request)).expect("memory takes it");
        self.outgoing.send(bytes).ok();
        answer
    }
}

impl Expected {
    async fn read(&self, mut reader: ReadHalf<'_>) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            buffer.reserve(READ_BYTES);
            if reader.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
            loop {
                let mut rest = &buffer[..];
                // This borrows, so finding that a long string has not all come costs no copy.
                match rmpv::decode::read_value_ref(&mut rest) {
                    Ok(message) => self.deliver(message.to_owned()),
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                    Err(error) => return Err(error.into()),
                };
                buffer.drain(..buffer.len() - rest.len());
            }
            if buffer.is_empty() {
                buffer.shrink_to(READ_BYTES);
            }
        }
    }

    fn deliver(&self, message: Value) -> Option<()> {
        let mut fields = Vec::<Value>::try_from(message).ok()?.into_iter();
        let (id, answer) = match (fields.next()?.as_u64()?, fields.next()?, fields.next()?) {
            (RESPONSE, id, Value::Nil) => (id, Ok(fields.next()?)),
            (RESPONSE, id, error) => (id, Err(error)),
            (NOTIFICATION, _, Value::Array(arguments)) => {
                let [id, value] = arguments.try_into().ok()?;
                (id, Ok(value))
            }
            _ => return None,
        };
        let waiting = self.answers.lock().remove(&id.as_u64()?.try_into().ok()?)?;
        waiting.send(answer).ok()
    }
}
