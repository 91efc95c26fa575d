//! The tables of costs, and where their prices come from.

use std::io;

use joiner_model::Price;

use super::grid::Page;
use super::{estimates, price_sources};
use crate::Loaded;
use crate::savings::WhatIf;
use crate::words::{abridged, count, money, monthly};

pub(super) fn compare(page: &mut Page, [first, second]: [&str; 2], before: Price, after: Price) -> io::Result<()> {
    let row = |label: &str, sign: &str, price: Price| {
        [label.to_owned(), format!("{sign}{}", money(price.dollars(), 4)), format!("{sign}{}", monthly(price))]
    };
    let change = match before.dollars() {
        base if base > 0.0 && after != before => format!("Change ({:+.0}%)", 100.0 * (after - before).dollars() / base),
        _ => "Change".to_owned(),
    };
    let sign = if after > before { "+" } else { "" };
    let rows = [row(first, "", before), row(second, "", after), row(&change, sign, after - before)];
    page.grid(["", ">HOURLY", ">MONTHLY"], rows.into_iter())
}

pub(super) fn sources(page: &mut Page, loaded: &Loaded) -> io::Result<()> {
    let sources = price_sources(&loaded.snapshot);
    for source in &sources {
        let pools =
            if sources.len() > 1 { format!(" ({})", abridged(source.node_pools.iter(), 3)) } else { String::new() };
        page.line(&format!("Based on {}{pools}.", source.source))?;
    }
    estimates::of(loaded).into_iter().try_for_each(|estimate| page.line(&estimate.basis))
}

pub(super) fn what_if(page: &mut Page, WhatIf { without, with }: &WhatIf) -> io::Result<()> {
    page.heading("What the edits change, by the time that the cluster is at rest")?;
    let number = |label: &str, without: usize, with: usize| {
        [label.to_owned(), without.to_string(), with.to_string(), format!("{:+}", with as i64 - without as i64)]
    };
    let price = |label: &str, show: fn(Price) -> String| {
        let sign = if with.cost < without.cost { "" } else { "+" };
        [label.to_owned(), show(without.cost), show(with.cost), format!("{sign}{}", show(with.cost - without.cost))]
    };
    let rows = [
        number("Nodes that drift", without.drifted, with.drifted),
        number("Nodes launched", without.launched, with.launched),
        number("Nodes removed", without.removed, with.removed),
        number("Pods with no place", without.unschedulable, with.unschedulable),
        price("Hourly cost", |price| money(price.dollars(), 4)),
        price("Monthly cost", monthly),
    ];
    page.grid(["", ">WITHOUT", ">WITH", ">CHANGE"], rows.into_iter())?;
    if !(without.is_at_rest && with.is_at_rest) {
        page.line("The simulation stopped with moves still to make, so these figures are not yet those at rest.")?;
    }
    if without.unpriced != with.unpriced {
        let (without, with) = (count(without.unpriced, "node"), with.unpriced);
        page.line(&format!("The costs leave out {without} of unknown price without the edits, but {with} with them."))?;
    }
    Ok(())
}
