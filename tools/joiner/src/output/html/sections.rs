//! What the terminal would show, kept for the page to lay out.

use std::io;

use crate::output::grid::{Canvas, Column};

pub(super) struct Section {
    pub(super) title: String,
    pub(super) parts: Vec<Part>,
}

pub(super) enum Part {
    /// If it starts with a space, it belongs to the line before.
    Line(String),
    Grid(Vec<Column>, Vec<Vec<String>>),
}

impl Canvas for &mut Vec<Section> {
    fn heading(&mut self, title: String) -> io::Result<()> {
        self.push(Section { title, parts: Vec::new() });
        Ok(())
    }

    fn line(&mut self, text: String) -> io::Result<()> {
        add(self, Part::Line(text))
    }

    fn grid(&mut self, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        add(self, Part::Grid(columns, rows))
    }
}

fn add(sections: &mut [Section], part: Part) -> io::Result<()> {
    sections.last_mut().ok_or_else(|| io::Error::other("a page must start with a heading"))?.parts.push(part);
    Ok(())
}
