//! Standard error: messages, progress, and whether a stream gets colour.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::words::printable;

/// A quick command shows no progress, which would only flicker.
const SPINNER_DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(120);

static SPINNER: OnceLock<ProgressBar> = OnceLock::new();

/// Says what is being done, in place of the last such line. Only a terminal shows it.
pub(crate) fn progress(doing: impl Into<Cow<'static, str>>) {
    let appear = |spinner: ProgressBar| {
        std::thread::sleep(SPINNER_DELAY);
        spinner.set_draw_target(ProgressDrawTarget::stderr());
        spinner.enable_steady_tick(TICK);
    };
    let start = || {
        let spinner = ProgressBar::hidden().with_style(ProgressStyle::default_spinner());
        let later = spinner.clone();
        std::thread::spawn(move || appear(later));
        spinner
    };
    if io::stderr().is_terminal() {
        SPINNER.get_or_init(start).set_message(doing);
    }
}

pub(crate) fn end_progress() {
    SPINNER.get().into_iter().for_each(ProgressBar::finish_and_clear);
}

pub(crate) fn warn(messages: &[impl ToString]) {
    tell("warning", AnsiColor::Yellow, messages);
}

pub(crate) fn error(messages: &[impl ToString]) {
    tell("error", AnsiColor::Red, messages);
}

fn tell(level: &str, colour: AnsiColor, messages: &[impl ToString]) {
    let style = style_for(&io::stderr(), colour.on_default().bold());
    for message in messages {
        // With stderr closed there is nobody left to tell.
        let write = || drop(writeln!(io::stderr(), "{style}{level}:{style:#} {}", printable(&message.to_string())));
        SPINNER.get().map_or_else(write, |spinner| spinner.suspend(write));
    }
}

/// `style`, or none where it is not wanted. The variables are those that clap obeys for `--help`.
pub(crate) fn style_for(stream: &impl IsTerminal, style: Style) -> Style {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_capable = stream.is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    if !is_set("NO_COLOR") && (is_capable || is_set("CLICOLOR_FORCE")) { style } else { Style::new() }
}
