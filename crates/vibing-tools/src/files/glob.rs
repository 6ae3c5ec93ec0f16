//! The Glob tool.

use std::cmp::Reverse;
use std::path::Path;
use std::time::SystemTime;

use async_trait::async_trait;
use globset::GlobBuilder;
use ignore::overrides::Override;
use ignore::types::Types;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{ToolResult, ToolSpec, counted};
use vibing_core::policy::Access;

use super::walk::{Found, Walk, Walked, with_literal_folders, with_notes};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

const MOST_FILES: usize = 200;

pub struct Glob;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// Folder to look in
    path: Option<String>,
}

#[async_trait]
impl Tool for Glob {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Glob",
            "List the files that match a pattern such as src/**/*.{rs,lua}, newest first. Skips \
             what git ignores.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input.pattern.clone()
    }

    fn is_parallel(&self, _: &Input) -> bool {
        true
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        // The folders that a pattern starts with are where to look, and what to authorise.
        let wild = input.pattern.find(['*', '?', '[', '{', '\\']);
        let fixed = &input.pattern[..wild.unwrap_or(input.pattern.len())];
        let (folders, pattern) = input
            .pattern
            .split_at(fixed.rfind('/').map_or(0, |at| at + 1));
        let folder = Path::new(input.path.as_deref().unwrap_or_default()).join(folders);
        let place = context.workspace.place(&folder.to_string_lossy());
        let pattern = if pattern.is_empty() { "*" } else { pattern };
        let glob = GlobBuilder::new(&with_literal_folders(pattern, &place.resolved))
            .literal_separator(true)
            .build()?;
        let visitor = || {
            |Found { path, .. }: Found| {
                let modified = path.metadata().and_then(|file| file.modified());
                Some(modified.unwrap_or_else(|_| SystemTime::now()))
            }
        };
        let walk = Walk {
            place: place.clone(),
            globs: Override::empty(),
            types: Types::empty(),
            pattern: Some(glob.compile_matcher()),
        };
        Ok(Prepared::new(vec![Access::Read(place)], async move {
            let Walked { mut files, notes } = walk.run(context, visitor).await?;
            files.sort_by_key(|(_, modified)| Reverse(*modified));
            let names = files.iter().take(MOST_FILES);
            let mut lines: Vec<_> = names
                .map(|(path, _)| context.workspace.name(path))
                .collect();
            match files.len() {
                0 => lines.push("No files found.".into()),
                1..=MOST_FILES => {}
                total => lines.push(format!(
                    "[{MOST_FILES} of {total} files; narrow the pattern.]"
                )),
            }
            Ok(ToolResult::ok(with_notes(lines.join("\n"), &notes))
                .with_summary(counted(files.len(), "file")))
        }))
    }
}
