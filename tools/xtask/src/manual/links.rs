//! Checks the links of the manual and the top-level documents against the built book. External links are not followed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Options, Parser, Tag};

/// One line for each broken link, each page that is not in the book, and each mdBook directive.
pub(super) fn faults(root: &Path, book: &Path) -> Result<Vec<String>> {
    let site = Site { source: root.join("website/src").canonicalize()?, book: book.into() };
    let entries = fs::read_dir(&site.source)?.chain(fs::read_dir(root)?);
    let mut pages: Vec<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    pages.retain(|path| is_markdown(path) && !path.ends_with("SUMMARY.md"));
    pages.sort();
    let mut faults = Vec::new();
    for page in pages {
        let name = page.file_name().unwrap_or_default().display();
        let text = fs::read_to_string(&page)?;
        faults.extend(site.html_of(&page).err().map(|error| format!("{name}: {error}")));
        faults
            .extend(text.contains("{{#").then(|| format!("{name}: an mdBook directive would show in plain Markdown")));
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && let Err(error) = site.follow(&page, &dest_url)
            {
                faults.push(format!("{name}:{}: {dest_url}: {error}", text[..=span.start].lines().count()));
            }
        }
    }
    Ok(faults)
}

struct Site {
    source: PathBuf,
    book: PathBuf,
}

impl Site {
    fn follow(&self, page: &Path, link: &str) -> Result<()> {
        if link.contains("://") {
            return Ok(());
        }
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
        let target = target.canonicalize().context("there is no such file")?;
        ensure!(target.starts_with(&self.source) || !page.starts_with(&self.source), "it leads out of the book");
        if !anchor.is_empty() {
            let html = self.html_of(&target)?.context("only a page of the manual has anchors that can be checked")?;
            ensure!(html.contains(&format!(" id=\"{anchor}\"")), "there is no such heading");
        }
        Ok(())
    }

    /// `None` if the file is not a page of the manual.
    fn html_of(&self, file: &Path) -> Result<Option<String>> {
        let Some(page) = file.strip_prefix(&self.source).ok().filter(|page| is_markdown(page)) else { return Ok(None) };
        fs::read_to_string(self.book.join(page).with_extension("html")).map(Some).context("it is not in SUMMARY.md")
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_found_and_good_links_pass() -> Result<()> {
        let root = tempfile::tempdir()?;
        let files = [
            ("README.md", "[good](website/src/a.md#here) [good](https://example.com)\n![bad](gone.png)"),
            ("website/src/a.md", "[good](#here) `[code](gone.md)`\n\n[bad](#there) [bad](../../README.md)"),
            ("website/src/b.md", "{{#include a.md}}"),
            ("a.html", "<h1 id=\"here\">"),
        ];
        fs::create_dir_all(root.path().join("website/src"))?;
        files.iter().try_for_each(|(name, text)| fs::write(root.path().join(name), text))?;
        let expected = [
            "README.md:2: gone.png: there is no such file",
            "a.md:3: #there: there is no such heading",
            "a.md:3: ../../README.md: it leads out of the book",
            "b.md: it is not in SUMMARY.md",
            "b.md: an mdBook directive would show in plain Markdown",
        ];
        assert_eq!(faults(root.path(), root.path())?, expected);
        Ok(())
    }
}
