//! What it takes to be a tool.

use std::borrow::Cow;
use std::fmt::Display;

use async_trait::async_trait;
use futures::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Confinement};

use super::Context;

#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// `serde_json::Value` takes anything.
    type Input: DeserializeOwned + Send;

    /// Usually a call of [`spec`].
    fn spec(&self) -> ToolSpec;

    /// What the call is about, for the user: a path, a command.
    fn summary(&self, input: &Self::Input) -> String;

    /// Whether the call changes nothing, and so may run beside others like it.
    fn is_parallel(&self, _input: &Self::Input) -> bool {
        false
    }

    /// For a call that can change files, the one that it names. That is empty if it names none.
    fn written_file(&self, _input: &Self::Input) -> Option<String> {
        None
    }

    /// Whether a turn that may change nothing has any use for it.
    fn suits_read_only(&self) -> bool {
        true
    }

    /// Says what the call would do. Nothing is authorised yet, so this must have no effect, and an
    /// error from it must reveal nothing that a rule could protect.
    async fn prepare<'a>(
        &'a self,
        input: Self::Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError>;
}

/// A call that is ready to be judged.
pub struct Prepared<'a> {
    pub(super) accesses: Vec<Access>,
    pub(super) preview: Box<dyn FnOnce() -> Option<String> + Send + 'a>,
    pub(super) caution: Option<String>,
    pub(super) run: Box<dyn FnOnce(Option<Confinement>) -> Running<'a> + Send + 'a>,
}

type Running<'a> = BoxFuture<'a, Result<ToolResult, ToolError>>;

impl<'a> Prepared<'a> {
    /// `run` is polled only once all of `accesses` are authorised.
    pub fn new(
        accesses: Vec<Access>,
        run: impl Future<Output = Result<ToolResult, ToolError>> + Send + 'a,
    ) -> Self {
        Self::placed(accesses, |_| run)
    }

    /// As [`Self::new`], for a command. `run` is told what it can do in the sandbox, if it runs there.
    pub fn placed<F>(
        accesses: Vec<Access>,
        run: impl FnOnce(Option<Confinement>) -> F + Send + 'a,
    ) -> Self
    where
        F: Future<Output = Result<ToolResult, ToolError>> + Send + 'a,
    {
        Self {
            accesses,
            preview: Box::new(|| None),
            caution: None,
            run: Box::new(|confinement| Box::pin(run(confinement))),
        }
    }

    /// A reason to ask the user, whatever the rules allow.
    pub fn caution(self, caution: Option<String>) -> Self {
        Self { caution, ..self }
    }

    /// The unified diff to show, should the user be asked.
    pub fn preview(mut self, diff: impl FnOnce() -> Option<String> + Send + 'a) -> Self {
        self.preview = Box::new(diff);
        self
    }
}

/// A failure, as the model is told of it. `?` makes one of any error.
#[derive(Clone, Debug)]
pub struct ToolError(pub String);

impl ToolError {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// A spec whose schema comes from `Input`, with its fields' doc comments as descriptions. Every
/// request carries it, so it leaves out all that a model can do without.
pub fn spec<Input: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let settings = settings.with_transform(RecursiveTransform(trim));
    let mut schema = settings.into_generator().into_root_schema_for::<Input>();
    schema.remove("description");
    ToolSpec {
        name: name.into(),
        description: description.into(),
        input_schema: schema.to_value(),
    }
}

fn trim(schema: &mut Schema) {
    for keyword in ["title", "format", "default"] {
        schema.remove(keyword);
    }
    if schema.get("minimum").is_some_and(|least| least == 0) {
        schema.remove("minimum");
    }
    // An optional field is left out, not null.
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(kind) = schema.get_mut("type")
        && kind[1] == "null"
    {
        *kind = kind[0].take();
    }
}

/// A [`Tool`] with its input type hidden.
#[async_trait]
pub(super) trait Untyped: Send + Sync {
    fn summary(&self, input: &Value) -> Option<String>;

    fn is_parallel(&self, input: &Value) -> bool;

    fn written_file(&self, input: &Value) -> Option<String>;

    fn suits_read_only(&self) -> bool;

    async fn prepare<'a>(
        &'a self,
        input: &Value,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError>;
}

#[async_trait]
impl<T: Tool> Untyped for T {
    fn summary(&self, input: &Value) -> Option<String> {
        Some(Tool::summary(self, &parse(input).ok()?))
    }

    fn is_parallel(&self, input: &Value) -> bool {
        parse(input).is_ok_and(|input| Tool::is_parallel(self, &input))
    }

    fn written_file(&self, input: &Value) -> Option<String> {
        Tool::written_file(self, &parse(input).ok()?)
    }

    fn suits_read_only(&self) -> bool {
        Tool::suits_read_only(self)
    }

    async fn prepare<'a>(
        &'a self,
        input: &Value,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        Tool::prepare(self, parse(input)?, context).await
    }
}

/// Models sometimes send a number, a boolean or a list as a string. So a string that does not fit its
/// field is read as JSON.
fn parse<Input: DeserializeOwned>(input: &Value) -> Result<Input, ToolError> {
    let (mut input, mut first_error) = (Cow::Borrowed(input), None);
    loop {
        let error = match serde_path_to_error::deserialize(&*input) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let pointer = error
            .path()
            .iter()
            .map(|it| format!("/{}", it.to_string().trim_matches(['[', ']'])));
        let field = input.to_mut().pointer_mut(&pointer.collect::<String>());
        let error = first_error.get_or_insert(error);
        let meant = |text: &Value| {
            serde_json::from_str::<Value>(text.as_str()?)
                .ok()
                .filter(|it| !it.is_string())
        };
        match field.and_then(|field| Some((meant(field)?, field))) {
            Some((value, field)) => *field = value,
            None => return Err(ToolError(format!("Invalid input: {error}"))),
        }
    }
}
