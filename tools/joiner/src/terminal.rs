//! Standard error: messages, progress, and whether a stream gets colour.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;

use crate::output::printable;

/// A quick command shows no progress, which would only flicker.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(120);

/// It draws nothing unless standard error is a terminal.
static SPINNER: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::new_spinner);

/// Says what is being done, in place of the last such line.
pub(crate) fn progress(doing: impl FnOnce() -> String) {
    if !SPINNER.is_hidden() && SPINNER.elapsed() > PATIENCE {
        if SPINNER.message().is_empty() {
            SPINNER.enable_steady_tick(TICK);
        }
        SPINNER.set_message(doing());
    }
}

pub(crate) fn end_progress() {
    SPINNER.finish_and_clear();
}

pub(crate) fn warn(messages: &[impl ToString]) {
    tell("warning", AnsiColor::Yellow, messages);
}

pub(crate) fn complain(messages: &[impl ToString]) {
    tell("error", AnsiColor::Red, messages);
}

fn tell(level: &str, colour: AnsiColor, messages: &[impl ToString]) {
    let style = style_for(&io::stderr(), colour.on_default().bold());
    for message in messages {
        // With stderr closed there is nobody left to tell.
        let _ =
            SPINNER.suspend(|| writeln!(io::stderr(), "{style}{level}:{style:#} {}", printable(&message.to_string())));
    }
}

/// `style`, or none where it is not wanted. The variables are those that clap obeys for `--help`.
pub(crate) fn style_for(stream: &impl IsTerminal, style: Style) -> Style {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_capable = stream.is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    if !is_set("NO_COLOR") && (is_capable || is_set("CLICOLOR_FORCE")) { style } else { Style::new() }
}
