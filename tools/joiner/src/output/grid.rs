//! Lays out lines and columns. All text for people passes through here, and is made printable.

use std::io::{self, Write};

use anstyle::Style;
use comfy_table::{CellAlignment, Table, presets};

use crate::terminal;
use crate::words::printable;

/// The most rows under one heading.
pub(super) const MAX_ROWS: usize = 30;

/// Where a [`Page`] is drawn.
pub(super) trait Canvas {
    fn heading(&mut self, text: String) -> io::Result<()>;
    fn line(&mut self, text: String) -> io::Result<()>;
    fn grid(&mut self, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()>;
}

pub(super) struct Column {
    pub(super) title: String,
    pub(super) is_flush_right: bool,
}

pub(super) struct Page<'a> {
    canvas: Box<dyn Canvas + 'a>,
    /// Goes after the first heading.
    caveat: Option<String>,
}

impl<'a> Page<'a> {
    /// For a terminal. `caveat` goes beside the headline.
    pub(super) fn new(out: &'a mut dyn Write, caveat: Option<String>) -> Self {
        Self { caveat, ..Self::on(Terminal { out, is_blank: true }) }
    }

    pub(super) fn on(canvas: impl Canvas + 'a) -> Self {
        Self { canvas: Box::new(canvas), caveat: None }
    }

    pub(super) fn heading(&mut self, text: &str) -> io::Result<()> {
        let text = self.caveat.take().map_or_else(|| text.to_owned(), |caveat| format!("{text} {caveat}"));
        self.canvas.heading(printable(&text))
    }

    pub(super) fn line(&mut self, text: &str) -> io::Result<()> {
        self.canvas.line(printable(text))
    }

    /// Nothing at all if there are no lines.
    pub(super) fn list(&mut self, heading: &str, lines: &[String]) -> io::Result<()> {
        if !lines.is_empty() {
            self.heading(heading)?;
        }
        lines.iter().take(MAX_ROWS).try_for_each(|line| self.line(line))?;
        self.omitted(lines.len())
    }

    /// A title that begins with `>` sets its column flush right.
    pub(super) fn grid<const N: usize>(
        &mut self,
        titles: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let total = rows.len();
        let column = |title: &str| Column {
            title: title.trim_start_matches('>').to_owned(),
            is_flush_right: title.starts_with('>'),
        };
        let rows = rows.take(MAX_ROWS).map(|row| row.map(|cell| printable(&cell)).into());
        self.canvas.grid(titles.map(column).into(), rows.collect())?;
        self.omitted(total)
    }

    /// Says how many rows past [`MAX_ROWS`] were left out.
    pub(super) fn omitted(&mut self, total: usize) -> io::Result<()> {
        match total.saturating_sub(MAX_ROWS) {
            0 => Ok(()),
            more => self.line(&format!("... and {more} more; -o json has them all")),
        }
    }
}

struct Terminal<'a> {
    out: &'a mut dyn Write,
    is_blank: bool,
}

impl Canvas for Terminal<'_> {
    fn heading(&mut self, text: String) -> io::Result<()> {
        let gap = if std::mem::take(&mut self.is_blank) { "" } else { "\n" };
        let bold = terminal::style_for(&io::stdout(), Style::new().bold());
        writeln!(self.out, "{gap}{bold}{text}{bold:#}")
    }

    fn line(&mut self, text: String) -> io::Result<()> {
        writeln!(self.out, "  {text}")
    }

    fn grid(&mut self, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| &column.title)).add_rows(rows);
        for (drawn, column) in table.column_iter_mut().zip(columns) {
            drawn.set_padding((2, 0));
            if column.is_flush_right {
                drawn.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(self.out, "{}", table.trim_fmt())
    }
}
