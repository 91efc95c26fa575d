//! The page of flags, from what each program's `-h` prints.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;
use joiner_test::workspace_binary;

use super::{code, table};

#[derive(Debug, PartialEq)]
struct Flag {
    usage: String,
    default: String,
    meaning: String,
}

pub(super) fn page() -> Result<String> {
    let aws = joiner_aws_interface::Flags::command().mut_args(|arg| arg.hide_env(true)).render_help().to_string();
    let controllers = [("joiner-aws", aws), ("joiner-kwok", help("joiner-kwok", None)?)];
    let overview = help("joiner", None)?;
    let names = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = names.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let commands: Vec<_> = names.map(|name| Ok((name, help("joiner", Some(name))?))).collect::<Result<_>>()?;
    let converter = parse(&help("karpenter-convert", None)?).into_iter().map(Flag::cells);
    Ok(format!(
        "# Flags\n\n## The controllers\n\nEach flag has a variable: its name in upper case, with `_` for `-`. The flag \
        wins, and an empty variable counts as unset. A bad value stops start-up with status 2.\n\n{}\n## joiner\n\n{}\n\
        ## karpenter-convert\n\n{}",
        comparison(&controllers),
        comparison(&commands),
        table(["Flag", "Default", "Meaning"], converter),
    ))
}

fn help(program: &str, command: Option<&str>) -> Result<String> {
    let output = Command::new(workspace_binary(program)?).args(command).arg("-h").env_clear().output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} -h failed");
    Ok(String::from_utf8(output.stdout)?)
}

/// One table for several programs, which says who has the flags that not all have.
fn comparison(programs: &[(&str, String)]) -> String {
    let mut flags: Vec<(Flag, Vec<&str>)> = Vec::new();
    for (name, help) in programs {
        for flag in parse(help) {
            match flags.iter_mut().find(|(known, _)| *known == flag) {
                Some((_, owners)) => owners.push(name),
                None => flags.push((flag, vec![name])),
            }
        }
    }
    flags.sort_by_key(|(_, owners)| std::cmp::Reverse(owners.len()));
    let row = |(flag, owners): (Flag, Vec<&str>)| {
        let [usage, default, meaning] = flag.cells();
        [usage, if owners.len() == programs.len() { "all".into() } else { owners.join(", ") }, default, meaning]
    };
    table(["Flag", "Of", "Default", "Meaning"], flags.into_iter().map(row))
}

/// An entry is a flag or argument, and its text: on the same line after two spaces, or on deeper lines below.
fn parse(help: &str) -> Vec<Flag> {
    const TEXT_INDENT: &str = "        ";
    let mut entries: Vec<(&str, String, &str)> = Vec::new();
    let (mut heading, mut is_open) = ("", false);
    for line in help.lines() {
        match entries.last_mut() {
            Some((_, text, _)) if is_open && line.starts_with(TEXT_INDENT) => *text += line,
            _ => {
                is_open = line.starts_with("  ") && line.trim_start().starts_with(['-', '<', '[']);
                if is_open {
                    let (usage, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                    entries.push((usage, text.into(), heading));
                }
                heading = line.strip_suffix(':').filter(|_| !line.starts_with(' ')).unwrap_or(heading);
            }
        }
    }
    entries.retain(|(usage, ..)| !usage.ends_with("--help") && !usage.ends_with("--version"));
    let flag = |(usage, mut text, heading): (&str, String, &str)| {
        take_note(&mut text, "env");
        let (default, choices) = (take_note(&mut text, "default"), take_note(&mut text, "possible values"));
        let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(heading);
        let meaning = if choices.is_empty() { text.into() } else { format!("{text}: {choices}") };
        let names = usage.split(' ').take_while(|word| word.starts_with('-')).collect::<Vec<_>>().join(" ");
        Flag { usage: if names.is_empty() { usage.into() } else { names }, default, meaning }
    };
    entries.into_iter().map(flag).collect()
}

/// Removes `[name: value]` from the text, and gives the value.
fn take_note(text: &mut String, name: &str) -> String {
    let Some((before, rest)) = text.split_once(&format!("[{name}: ")) else { return String::new() };
    let (value, after) = rest.split_once(']').unwrap_or((rest, ""));
    let value = value.to_owned();
    *text = format!("{before}{after}");
    value
}

impl Flag {
    fn cells(self) -> [String; 3] {
        let default =
            if self.default.contains(' ') || self.default == "none" { self.default } else { code(&self.default) };
        [code(&self.usage), default, self.meaning]
    }
}

#[cfg(test)]
mod tests {
    use joiner_test::render_chart;

    use super::*;

    #[test]
    fn both_of_claps_layouts_are_read() {
        let help = "Arguments:\n  <NAME>  Who\n\nOptions:\n  -o, --output <F>  How [default: a] [possible values: a, b]\n  \
            -h, --help  Help\n\nIdle:\n      --old [<BOOL>]\n          [env: OLD=]\n";
        let rows: Vec<_> = parse(help).into_iter().map(Flag::cells).collect();
        assert_eq!(rows, [["`<NAME>`", "", "Who"], ["`-o, --output`", "`a`", "How: a, b"], ["`--old`", "", "Idle"]]);
    }

    #[tokio::test]
    async fn each_of_the_charts_variables_is_a_flags_and_has_its_default() -> Result<()> {
        let values = "--set=settings.clusterName=x,settings.clusterEndpoint=x,settings.clusterCABundle=x,\
            settings.interruptionQueue=x,settings.schedulerConfig=x";
        let objects = render_chart("karpenter", &[values]).await?;
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context("no Deployment")?;
        let command = joiner_aws_interface::Flags::command();
        for variable in deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().context("no env")? {
            let name = variable["name"].as_str().context("no name")?;
            let flag =
                command.get_arguments().find(|arg| arg.get_env() == Some(name.as_ref())).context(name.to_owned())?;
            if let Some(default) =
                flag.get_default_values().iter().find_map(|it| it.to_str()).filter(|it| !it.is_empty())
            {
                assert_eq!(variable["value"], default, "{name}");
            }
        }
        Ok(())
    }
}
