//! The manual's first page works as written.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use joiner_test::workspace_binary;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

const WEBSITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../website");
/// Stands in for Cargo, since `cargo test` has built everything.
const CARGO: &str = r#"#!/bin/sh
case $1 in
  build) ;;
  xtask) shift; exec target/debug/xtask "$@" ;;
  *) echo "the test cannot run cargo $1" >&2; exit 1 ;;
esac
"#;

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let text = format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{}:\n{text}", output.status);
    Ok(text)
}

fn code_blocks(markdown: &str, language: &str) -> String {
    let (mut code, mut is_inside) = (String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => is_inside = *name == *language,
            Event::Text(text) if is_inside => code += &text,
            _ => is_inside = false,
        }
    }
    code
}

#[test]
fn the_commands_of_getting_started_run_and_print_what_the_page_shows() -> Result<()> {
    let page = fs::read_to_string(format!("{WEBSITE}/src/getting-started.md"))?;
    let clone = tempfile::tempdir()?;
    let at = |name| clone.path().join(name);
    fs::create_dir(at("target"))?;
    symlink(workspace_binary("xtask")?.parent().context("no folder")?, at("target/debug"))?;
    symlink(WEBSITE, at("website"))?;
    fs::write(at("cargo"), CARGO)?;
    fs::set_permissions(at("cargo"), fs::Permissions::from_mode(0o755))?;
    fs::write(at("typed"), code_blocks(&page, "sh"))?;

    // The commands come from standard input, so that the shell which `xtask cluster` opens reads the rest of them.
    let output = output_of(
        Command::new("bash")
            .stdin(fs::File::open(at("typed"))?)
            .current_dir(clone.path())
            .env("SHELLOPTS", "errexit:pipefail:xtrace")
            .env("PATH", format!("{}:{}", clone.path().display(), env::var("PATH")?))
            .env("KUBECONFIG", "/dev/null")
            .env_remove("CARGO"),
    )?;
    let shown = code_blocks(&page, "text");
    ensure!(!shown.is_empty(), "the page shows no output");
    for part in shown.lines().flat_map(|line| line.split("...")) {
        ensure!(output.contains(part), "the page shows {part:?}, but the commands print:\n{output}");
    }
    Ok(())
}
