//! Lays out lines and columns. All text for people passes through here, and is made printable.

use std::io::{self, Write};

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};

use super::printable;
use crate::terminal;

/// The most rows under one heading.
pub(super) const MOST_ROWS: usize = 30;

pub(super) struct Page<'a> {
    out: &'a mut dyn Write,
    is_blank: bool,
}

impl<'a> Page<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, is_blank: true }
    }

    pub(super) fn heading(&mut self, text: &str) -> io::Result<()> {
        let gap = if std::mem::take(&mut self.is_blank) { "" } else { "\n" };
        let bold = terminal::style_for(&io::stdout(), Style::new().bold());
        writeln!(self.out, "{gap}{bold}{}{bold:#}", printable(text))
    }

    pub(super) fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "  {}", printable(text))
    }

    /// Nothing at all if there are no lines.
    pub(super) fn list(&mut self, heading: &str, lines: &[String]) -> io::Result<()> {
        if !lines.is_empty() {
            self.heading(heading)?;
        }
        lines.iter().take(MOST_ROWS).try_for_each(|line| self.line(line))?;
        self.rest(lines.len())
    }

    /// A title that begins with `>` sets its column flush right.
    pub(super) fn grid<const N: usize>(
        &mut self,
        titles: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let total = rows.len();
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(titles.map(|title| title.trim_start_matches('>')));
        table.add_rows(rows.take(MOST_ROWS).map(|row| row.map(|cell| printable(&cell))));
        for (column, title) in table.column_iter_mut().zip(titles) {
            column.set_padding((2, 0));
            if title.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(self.out, "{}", table.trim_fmt())?;
        self.rest(total)
    }

    /// Owns up to the rows past [`MOST_ROWS`].
    pub(super) fn rest(&mut self, total: usize) -> io::Result<()> {
        match total.saturating_sub(MOST_ROWS) {
            0 => Ok(()),
            more => self.line(&format!("... and {more} more; -o json has them all")),
        }
    }
}
