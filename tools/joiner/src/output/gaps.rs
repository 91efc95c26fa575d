//! What a report cannot tell. It comes first, since it qualifies every figure.

use std::io;

use joiner_model::Price;

use super::cost;
use super::grid::Page;
use crate::gap::Gap;
use crate::words::abridged;

pub(super) fn write(page: &mut Page, gaps: &[Gap]) -> io::Result<()> {
    let lines = Vec::from_iter(gaps.iter().map(|gap| format!("{} {}", gap.object, gap.reason)));
    page.list("Joiner cannot tell the whole cost", &lines)
}

/// The table of costs, under a heading that says whether they are whole.
pub(super) fn costs(page: &mut Page, gaps: &[Gap], labels: [&str; 2], before: Price, after: Price) -> io::Result<()> {
    page.heading(if gaps.is_empty() { "Cost" } else { "Cost of the part that is counted" })?;
    if !gaps.is_empty() && before.max(after) == Price::ZERO {
        return page.line("Cannot tell: nothing with a price is counted.");
    }
    cost::compare(page, labels, before, after)
}

pub(super) fn caution(gaps: &[Gap]) -> Option<String> {
    let objects = abridged(gaps.iter().map(|gap| &gap.object), 5);
    (!gaps.is_empty()).then(|| format!("Joiner cannot tell the whole cost, because of {objects}."))
}
