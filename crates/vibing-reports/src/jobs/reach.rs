//! Where a report or a search looks.

use std::path::{Path, PathBuf};

use crate::activity::Scope;
use vibing_agent::App;
use vibing_tools::project::Project;

use super::{capture, failed};

#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    Project,
    /// `daily_summary.search_dirs`, or without those all the folders that we know.
    All,
    /// Both of those.
    Everywhere,
    Under(&'a [String]),
}

impl<'a> Reach<'a> {
    pub fn of(folders: &'a [String], otherwise: Self) -> Self {
        if folders.is_empty() {
            otherwise
        } else {
            Self::Under(folders)
        }
    }

    /// From `root`. With the scope comes a sentence for each folder that was named and is not there.
    pub fn scope(self, app: &'a App, root: &Path) -> (Scope, Vec<String>) {
        let mut shared = app.places.chat_folders(&app.options.chat, root);
        shared.retain(|it| !it.ends_with(".vibing/chat"));
        // These are shared by all projects, and each chat in them says whose it is.
        shared.extend([app.places.data.join("inline"), capture::folder(&app.places)]);
        let Project { main, work_tree } = Project::of(root);
        let own = root
            .ancestors()
            .take_while(|it| it.starts_with(&work_tree) && *it != main)
            .chain([main.as_path()])
            .map(|it| it.join(".vibing"));
        let mut missing = Vec::new();
        let mut named = |folders: &[String]| -> Vec<PathBuf> {
            let paths = folders.iter().map(|it| app.places.expand(it, root));
            let real = paths.map(|path| match path.canonicalize() {
                Ok(real) => real,
                Err(error) => {
                    missing.push(failed("search", &path)(error));
                    path
                }
            });
            real.collect()
        };
        let search_dirs = app
            .options
            .daily_summary
            .search_dirs
            .as_deref()
            .unwrap_or_default();
        let mut scope = Scope {
            environment: app.environment.clone(),
            ..Scope::default()
        };
        match (self, search_dirs) {
            (Self::Under(folders), _) | (Self::All, folders @ [_, ..]) => {
                scope.folders = named(folders);
                scope.within.clone_from(&scope.folders);
            }
            (Self::All | Self::Everywhere, folders) => {
                scope.folders = own.chain(named(folders)).collect()
            }
            (Self::Project, _) => {
                scope.folders = own.collect();
                scope.within = vec![work_tree.clone(), main.clone()];
                scope.own_folder = Some(app.places.chat_folder(&app.options.chat, root));
            }
        }
        scope.folders.extend(shared);
        (scope, missing)
    }
}
