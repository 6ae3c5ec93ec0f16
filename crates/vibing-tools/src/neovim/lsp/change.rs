//! The operations that change files. Each gets a `WorkspaceEdit`, which a [`Plan`] carries out.

use futures::future::join_all;
use serde_json::{Value, json};
use vibing_core::message::ToolResult;
use vibing_core::policy::Access;

use super::plan::Plan;
use super::server::{self, Server};
use super::{Query, gather, items};
use crate::files::symbol;
use crate::neovim::{check, required};
use crate::registry::ToolError;
use crate::syntax::name_parts;

const MOST_LEFT: usize = 30;

/// How to get an edit from a server.
enum Source<'a> {
    Rename(&'a str),
    Format,
    /// The code action with this title.
    Action(&'a str),
}

pub async fn rename(query: &Query<'_>) -> Result<ToolResult, ToolError> {
    let new_name = required(query.input.new_name.as_deref(), "new_name")?;
    let report = by_any_server(query, Source::Rename(new_name)).await?;
    let report = report
        .ok_or_else(|| ToolError::new("The language server found nothing to rename there"))?;
    // A server passes over comments, documents, and the code that it does not build.
    let (context, old_name) = (
        query.context,
        query
            .input
            .symbol
            .as_deref()
            .and_then(|it| name_parts(it).pop()),
    );
    let left = symbol::mentions(
        context,
        &context.whole_project(),
        old_name.as_slice(),
        |_| true,
    )
    .await
    .unwrap_or_default()
    .concat();
    let left = symbol::mention_lines(context, &left, MOST_LEFT)
        .await
        .unwrap_or_default();
    Ok(report
        .with_notes((!left.is_empty()).then(|| {
            format!("The old name still occurs, perhaps for something else, at:\n{left}")
        })))
}

pub async fn format(query: &Query<'_>) -> Result<ToolResult, ToolError> {
    let report = by_any_server(query, Source::Format).await?;
    Ok(report.unwrap_or_else(|| ToolResult::ok("The formatter changed nothing.")))
}

pub async fn code_action(query: &Query<'_>) -> Result<ToolResult, ToolError> {
    // A server offers its fixes for the diagnostics that it is sent.
    check::present(query.context, &query.place.resolved).await;
    let offers = query.file.servers.iter().map(async |server| {
        let actions = actions(query, server).await?;
        Ok(actions
            .iter()
            .map(|it| (server, title_of(it).to_owned()))
            .collect())
    });
    let offers: Vec<(&Server, String)> = gather(join_all(offers.collect::<Vec<_>>()).await)?;
    let titles: Vec<_> = offers.iter().map(|(_, title)| title.as_str()).collect();
    let choice = match titles.as_slice() {
        [] => "There are no code actions there.".into(),
        _ => format!("Give one of these as `action`:\n{}", titles.join("\n")),
    };
    let Some(wanted) = query.input.action.as_deref().map(str::trim) else {
        return Ok(ToolResult::ok(choice));
    };
    let (server, title) = (offers.iter().find(|(_, title)| title == wanted))
        .ok_or_else(|| ToolError(format!("No code action has that title. {choice}")))?;
    match plan(query, server, &Source::Action(title)).await? {
        Some(plan) => plan.apply().await,
        None => Ok(ToolResult::ok("The code action changed no file.")),
    }
}

/// Applies the edit of the first server that has one.
async fn by_any_server(
    query: &Query<'_>,
    source: Source<'_>,
) -> Result<Option<ToolResult>, ToolError> {
    let mut failure = None;
    for server in &query.file.servers {
        match plan(query, server, &source).await {
            Ok(Some(plan)) => return plan.apply().await.map(Some),
            Ok(None) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}

/// A server may remember a file that is in no buffer as it once was. Where its edits give cause for
/// doubt, it is sent those files and asked again.
async fn plan<'a>(
    query: &Query<'a>,
    server: &Server,
    source: &Source<'_>,
) -> Result<Option<Plan<'a>>, ToolError> {
    let context = query.context;
    let mut reloaded = false;
    loop {
        let versions = server.versions(context).await?;
        let text = query.text().await?;
        let mut old_name = None;
        let mut repeatable = true;
        let edits = match source {
            Source::Rename(new_name) => {
                let mut params = query.position_params(&text, server)?;
                params["newName"] = json!(new_name);
                old_name = Some(text.slice(query.range(&text, server)?, server.encoding));
                items(query.ask(server, &params).await?)
            }
            Source::Format => {
                let mut params = query.document_params();
                params["options"] = query.file.formatting.clone();
                let edits: Vec<Value> = query.ask(server, &params).await?;
                vec![json!({ "changes": { &query.file.uri: edits } })]
            }
            Source::Action(title) => {
                let (edit, command) = resolve(query, server, title).await?;
                repeatable = command.is_null();
                [items(edit), execute(query, server, command).await?].concat()
            }
        };
        let plan = Plan::new(context, edits, server.encoding, old_name).await?;
        let doubtful = plan.doubtful(&versions)?;
        let Some(first) = doubtful.first() else {
            return Ok(Some(plan).filter(|plan| !plan.is_empty()));
        };
        for path in &doubtful {
            server::Attached::load(context, path).await?;
        }
        let name = context.workspace.name(first);
        if reloaded {
            return Err(ToolError(format!(
                "Nothing was changed: {} is not attached to {name}, and may not know its present text",
                server.name
            )));
        } else if !repeatable {
            return Err(ToolError(format!(
                "Nothing was changed: the server did not have {name} open. It has now; try again."
            )));
        }
        reloaded = true;
    }
}

fn title_of(action: &Value) -> &str {
    action["title"].as_str().unwrap_or_default().trim()
}

async fn actions(query: &Query<'_>, server: &Server) -> Result<Vec<Value>, ToolError> {
    let text = query.text().await?;
    let mut range = query.range(&text, server)?;
    if let Some(last) = query.input.end_line {
        range.end = range.end.max(text.find(last, None, server.encoding)?.end);
    }
    let diagnostics = server.diagnostics(query.context, [range.start.line, range.end.line]);
    let mut params = query.document_params();
    params["range"] = json!(range);
    params["context"] = json!({ "diagnostics": diagnostics.await?, "triggerKind": 1 });
    let mut actions: Vec<Value> = query.ask(server, &params).await?;
    actions.retain(|action| action["disabled"].is_null());
    Ok(actions)
}

/// An action's edit and its command. Either may be null.
async fn resolve(
    query: &Query<'_>,
    server: &Server,
    title: &str,
) -> Result<(Value, Value), ToolError> {
    let mut actions = actions(query, server).await?.into_iter();
    let mut action = (actions.find(|action| title_of(action) == title))
        .ok_or_else(|| ToolError::new("That code action is no longer offered"))?;
    if action["command"].is_string() {
        return Ok((Value::Null, action));
    }
    if action["edit"].is_null() && (action["command"].is_null() || !action["data"].is_null()) {
        match server
            .ask(query.context, "codeAction/resolve", &action)
            .await
        {
            Ok(resolved @ Value::Object(_)) => action = resolved,
            Err(error) if action["command"].is_null() => return Err(error),
            _ => {}
        }
    }
    Ok((action["edit"].clone(), action["command"].clone()))
}

/// Runs a command, and gives the edits that the server asked for meanwhile. A command may do
/// anything else too, such as run tests, so it needs leave of its own.
async fn execute(
    query: &Query<'_>,
    server: &Server,
    command: Value,
) -> Result<Vec<Value>, ToolError> {
    let Some(name) = command["command"].as_str() else {
        return Ok(Vec::new());
    };
    let access = Access::Use {
        argument: format!("{} command {name}", server.name),
        changes: true,
    };
    let context = query.context;
    context.gate.authorise("Lsp", &[access], || None).await?;
    let mut params = json!({ "command": name });
    params["arguments"] = items(command["arguments"].clone()).into();
    let edits = server.ask(context, "workspace/executeCommand", &params);
    Ok(items(edits.await?))
}
