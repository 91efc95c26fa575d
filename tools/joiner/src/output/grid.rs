//! Lays out lines and columns. All text for people passes through here, and is made printable.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use super::printable;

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
        writeln!(self.out, "{gap}{}", printable(text))
    }

    pub(super) fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "  {}", printable(text))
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
