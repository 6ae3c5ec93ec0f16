//! A report as it is asked for, on the command line, in the editor or by another agent.

use std::path::Path;

use crate::activity::{self, Filter};
use crate::period::parse_date;
use crate::report::{Grouping, Kind, Report, Subject, Writer};
use crate::search::Words;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use vibing_agent::engine::{self, Settings, SideRequest};
use vibing_agent::{App, context};
use vibing_core::chat::usage_line::dollars;

use super::Failure;
use super::{Reach, branch};

#[derive(clap::Parser, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    /// daily, standup, weekly, monthly, pr, adr, design, readme or api
    #[arg(value_parser = word::<Kind>)]
    kind: Kind,
    /// The day, or a day in the week or month: YYYY-MM-DD, today or yesterday
    #[arg(long)]
    date: Option<String>,
    /// All projects, and not only this one
    #[arg(long)]
    #[serde(default)]
    all: bool,
    /// Only the work under this folder. May be repeated
    #[arg(long = "dir", value_name = "DIR")]
    #[serde(skip)]
    folders: Vec<String>,
    /// What a digest is divided by: project, day or tag
    #[arg(long, default_value = "project", value_parser = word::<Grouping>)]
    #[serde(default)]
    by: Grouping,
    /// Only the chats that hold all these words
    #[arg(long, num_args = 1.., value_name = "WORD")]
    #[serde(default)]
    about: Vec<String>,
    /// The branch that a pull request goes into
    #[arg(long, value_name = "BRANCH")]
    #[serde(skip)]
    base: Option<String>,
    /// Only the facts: nothing is sent anywhere
    #[arg(long)]
    #[serde(skip)]
    no_model: bool,
}

fn word<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.to_lowercase().into_deserializer())
}

impl Order {
    pub async fn facts(&self, app: &App, root: &Path) -> Result<Report, Failure> {
        let now = app.now();
        let date = self
            .date
            .as_ref()
            .map(|it| parse_date(it, now.date()))
            .transpose()?;
        let reach = Reach::of(
            &self.folders,
            if self.all { Reach::All } else { Reach::Project },
        );
        let (scope, missing) = reach.scope(app, root);
        let mut branch = None;
        if self.kind == Kind::Pr {
            let read = branch::read(app, root, self.base.as_deref()).await?;
            branch = Some(read);
        }
        let period = self
            .kind
            .period(date, now.date(), branch.is_some() || !self.about.is_empty());
        let filter = Filter {
            zone: now.time_zone().clone(),
            branch: branch.as_ref().map(|it| it.name.clone()),
            words: Words::new(&self.about.join(" ")),
            period,
        };
        let mut found =
            tokio::task::spawn_blocking(move || activity::gather(&scope, &filter)).await?;
        found.problems.extend(missing);
        let subject = Subject {
            kind: self.kind,
            date: date.unwrap_or(now.date()),
            grouping: self.by,
            period,
            branch,
        };
        Ok(Report::of_facts(subject, found, now))
    }

    /// In prose, where that is wanted and there is a model.
    pub async fn report(
        &self,
        app: &App,
        root: &Path,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Report, Failure> {
        let mut report = self.facts(app, root).await?;
        if self.no_model || report.is_empty() {
            return Ok(report);
        }
        let language = app.options.language.as_ref().and_then(|it| it.general());
        let model = Model {
            app,
            settings: Settings::configured(app, root),
            progress,
        };
        let language = language.map(context::language_name);
        let why = match model.obstacle() {
            Some(why) => why,
            None => match report.write_prose(&model, language.as_deref()).await {
                Ok(()) => return Ok(report),
                // A long report can reach the budget on its way.
                Err(error) => model.obstacle().ok_or(error)?,
            },
        };
        (report.problems).push(format!("only the facts are given, as {why}"));
        Ok(report)
    }
}

struct Model<'a> {
    app: &'a App,
    settings: Settings,
    progress: &'a (dyn Fn(String) + Sync),
}

impl Model<'_> {
    /// Why no request may be made now.
    fn obstacle(&self) -> Option<String> {
        if engine::name(self.app, &self.settings).is_none() {
            let provider = &self.settings.provider;
            return Some(format!("there are no credentials for {provider}"));
        }
        let cap = self.app.options.agent.budget.day?;
        let spent = engine::spent_today(self.app).total();
        (spent >= cap).then(|| {
            let [spent, cap] = [spent, cap].map(dollars);
            format!("today has cost {spent}, and agent.budget.day is {cap}")
        })
    }
}

impl Writer for Model<'_> {
    async fn write(&self, system: &str, prompt: &str) -> Result<String, String> {
        self.obstacle().map_or(Ok(()), Err)?;
        let request = SideRequest {
            provider: &self.settings.provider,
            model: Some(&self.settings.model),
            system,
            prompt,
        };
        let (text, _) = request
            .run(self.app)
            .await
            .map_err(|error| error.to_string())?;
        Ok(text)
    }

    fn progress(&self, done: usize, total: usize) {
        (self.progress)(match total {
            1 => "Writing the report…".into(),
            _ => format!("Writing the report, part {} of {total}…", done + 1),
        });
    }
}
