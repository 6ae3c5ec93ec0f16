//! Sending a report somewhere. It is parsed once into a [`Page`], with likely secrets masked, and
//! each target renders that. No target replaces a page that exists.

mod confluence;
mod discord;
mod markdown;
mod notion;
mod page;
mod service;
mod slack;

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use vibing_core::environment::Environment;
use vibing_core::error::root_cause;

pub use page::Page;
use service::{Service, address};

/// Each kind of target, and its settings by example.
const TARGETS: [(&str, &str); 6] = [
    ("obsidian", r#"vault = "~/Notes""#),
    (
        "wiki",
        r#"repository = "git@github.com:OWNER/NAME.wiki.git""#,
    ),
    ("slack", r#"webhook_env = "SLACK_WEBHOOK_URL""#),
    ("discord", r#"webhook_env = "DISCORD_WEBHOOK_URL""#),
    (
        "notion",
        r#"token_env = "NOTION_TOKEN", parent = "PAGE_LINK""#,
    ),
    (
        "confluence",
        r#"url = "https://SITE.atlassian.net", space = "KEY", email = "EMAIL", token_env = "CONFLUENCE_TOKEN""#,
    ),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error("there is nothing in it to publish")]
    Empty,
    #[error("nothing was sent: {0}")]
    TooLarge(String),
    #[error("the service cannot be reached: {0}")]
    Unreachable(String),
    #[error("the service answered {0}: {1}")]
    Refused(u16, String),
    #[error("the service's answer is not what it documents; check `url`")]
    Unexpected,
    #[error("{0}: {1}")]
    Partly(String, Box<Error>),
}

impl Error {
    fn unreachable(error: reqwest::Error) -> Self {
        Self::Unreachable(root_cause(&error.without_url()))
    }
}

#[derive(Debug)]
pub enum Target {
    Obsidian(Obsidian),
    Wiki(Wiki),
    Online(Online),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Obsidian {
    pub vault: String,
    pub folder: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wiki {
    pub repository: String,
}

#[derive(Debug)]
pub enum Online {
    Slack(Webhook),
    Discord(Webhook),
    Notion(notion::Notion),
    Confluence(confluence::Confluence),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    webhook_env: String,
}

impl Target {
    /// The target `name` of the option `publish`. Its kind is its `type`, or else its name.
    pub fn configured(
        name: &str,
        publish: &BTreeMap<String, BTreeMap<String, Value>>,
    ) -> Result<Self, Error> {
        let given = publish
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        let mut settings: Map<_, _> = given.into_iter().flat_map(|(_, it)| it.clone()).collect();
        let kind = settings.remove("type");
        let kind = kind
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or(name)
            .to_lowercase();
        let Some((_, example)) = TARGETS.iter().find(|(known, _)| *known == kind) else {
            let known = TARGETS.map(|(kind, _)| kind).join(", ");
            return Err(Error::Setting(format!(
                "`{kind}` is no kind of target; use one of {known}"
            )));
        };
        let target = match &*kind {
            "obsidian" => read(settings).map(Self::Obsidian),
            "wiki" => read(settings).map(Self::Wiki),
            "slack" => read(settings).map(Online::Slack).map(Self::Online),
            "discord" => read(settings).map(Online::Discord).map(Self::Online),
            "notion" => read(settings).map(Online::Notion).map(Self::Online),
            _ => read(settings).map(Online::Confluence).map(Self::Online),
        };
        target.map_err(|problem| {
            let problem = given.map_or("it is not set up".into(), |_| problem);
            Error::Setting(format!("{problem}; set publish.{name} = {{ {example} }}"))
        })
    }

    /// Whether its secret is at hand, if it has one. Nothing is sent.
    pub fn check_secret(&self, environment: &Environment) -> Result<(), Error> {
        match self {
            Self::Obsidian(_) | Self::Wiki(_) => Ok(()),
            Self::Online(Online::Slack(it) | Online::Discord(it)) => it.url(environment).map(drop),
            Self::Online(Online::Notion(it)) => secret(&it.token_env, environment).map(drop),
            Self::Online(Online::Confluence(it)) => secret(&it.token_env, environment).map(drop),
        }
    }
}

fn read<T: DeserializeOwned>(settings: Map<String, Value>) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(settings)).map_err(|error| error.to_string())
}

impl Online {
    /// Returns the new page's address, or how many messages went.
    pub async fn send(&self, page: &Page, environment: &Environment) -> Result<String, Error> {
        match self {
            Self::Slack(webhook) => slack::send(webhook, page, environment).await,
            Self::Discord(webhook) => discord::send(webhook, page, environment).await,
            Self::Notion(notion) => notion.send(page, environment).await,
            Self::Confluence(confluence) => confluence.send(page, environment).await,
        }
    }
}

impl Webhook {
    fn url(&self, environment: &Environment) -> Result<Url, Error> {
        address(
            &secret(&self.webhook_env, environment)?,
            &format!("${}", self.webhook_env),
        )
    }
}

fn secret(variable: &str, environment: &Environment) -> Result<String, Error> {
    let value = environment.text(variable);
    // What is no variable's name may be the secret itself, and is not repeated.
    let is_name = variable
        .chars()
        .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_');
    value.map(String::from).ok_or_else(|| {
        Error::Setting(match is_name {
            true => format!("the environment variable {variable} is not set"),
            false => {
                "a key that ends in _env takes the name of an environment variable that is set"
                    .into()
            }
        })
    })
}

/// `title` as a file's name: its letters and digits, with hyphens between.
pub fn slug(title: &str) -> String {
    let words = title
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty());
    let slug = words.collect::<Vec<_>>().join("-");
    match slug.is_empty() {
        true => "report".into(),
        false => slug[..slug.floor_char_boundary(150)].into(),
    }
}

/// With the comma that would follow it.
fn json_size(value: &Value) -> usize {
    value.to_string().len() + 1
}

/// `items` in order, in groups whose sizes add up to at most `limit`.
fn packed<T>(
    items: impl Iterator<Item = T>,
    limit: usize,
    size: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut groups, mut total) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let size = size(&item);
        total += size;
        match groups.last_mut() {
            Some(group) if total <= limit => group.push(item),
            _ => {
                groups.push(vec![item]);
                total = size;
            }
        }
    }
    groups
}
