//! Publishing: a vault and a wiki are written here, and the services by their own code.

use std::path::Path;
use std::time::Duration;

use crate::publish::{Obsidian, Page, Target, Wiki, slug};
use vibing_agent::{App, engine};
use vibing_core::secrets;
use vibing_tools::git::run_for_user;

use super::Failure;
use super::{failed, store};

const WIKI_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns one line that says where `text`, the content of `file`, went.
pub async fn publish(
    app: &App,
    root: &Path,
    name: &str,
    text: &str,
    file: &Path,
) -> Result<String, Failure> {
    let stem = file
        .file_stem()
        .map_or("Report".into(), |it| it.to_string_lossy());
    let published = async {
        let target = Target::configured(name, &app.options.publish)?;
        let home = matches!(target, Target::Obsidian(_)).then_some(&*app.places.home);
        // A page masks what looks like a secret. Only here are the project's own secrets known.
        let (text, masked) = vibing_tools::secrets::scanner(root, &app.environment, "").mask(text);
        let page = Page::parse(&text, &stem, home)?;
        let place = match target {
            Target::Obsidian(obsidian) => to_vault(app, root, &obsidian, &page)?,
            Target::Wiki(wiki) => to_wiki(app, root, &wiki, &page).await?,
            Target::Online(service) => service.send(&page, &app.environment).await?,
        };
        Ok::<_, Failure>((place, masked + page.masked))
    };
    match published.await {
        Ok((place, 0)) => Ok(format!("Published to {name}: {place}")),
        Ok((place, masked)) => Ok(format!(
            "Published to {name}: {place} (likely secrets masked: {masked})"
        )),
        // A repository's address can hold a token.
        Err(error) => Err(secrets::mask(&format!("cannot publish to {name}: {error}"))
            .0
            .into()),
    }
}

fn to_vault(app: &App, root: &Path, obsidian: &Obsidian, page: &Page) -> Result<String, Failure> {
    let vault = app.places.expand(&obsidian.vault, root);
    vault.read_dir().map_err(failed("open the vault", &vault))?;
    let folder = vault.join(
        obsidian
            .folder
            .as_deref()
            .unwrap_or("vibing")
            .trim_start_matches('/'),
    );
    Ok(
        store::save(&folder, &slug(&page.title), &page.obsidian_note())?
            .display()
            .to_string(),
    )
}

/// In a clone of its own, which is gone afterwards.
async fn to_wiki(app: &App, root: &Path, wiki: &Wiki, page: &Page) -> Result<String, Failure> {
    let clone = app.places.state.join(format!("wiki-{}", engine::new_id()));
    vibing_tools::private::create_folder(&clone).map_err(failed("create", &clone))?;
    let local = app.places.expand(&wiki.repository, root);
    let repository = if local.exists() {
        local.to_string_lossy()
    } else {
        (&wiki.repository).into()
    };
    let git = async |arguments: &[&str]| run_for_user(&clone, arguments, &app.environment).await;
    let pushed = tokio::time::timeout(WIKI_TIMEOUT, async {
        git(&[
            "clone",
            "--quiet",
            "--depth=1",
            "--no-local",
            "--",
            &repository,
            ".",
        ])
        .await?;
        let path = store::save(&clone, &slug(&page.title), &page.wiki_page())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        git(&["add", "--force", "--", &name]).await?;
        if !git(&["status", "--porcelain"]).await?.is_empty() {
            git(&[
                "commit",
                "--quiet",
                "--message",
                &format!("Add {}", page.title),
            ])
            .await?;
            git(&["push", "--quiet", "origin", "HEAD"]).await?;
        }
        Ok(name.into_owned())
    });
    let pushed = pushed.await;
    tokio::fs::remove_dir_all(&clone).await.ok();
    pushed.unwrap_or_else(|_| Err("git did not finish in two minutes".into()))
}
