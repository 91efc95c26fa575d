//! Phrases that several reports share, and the escaping that keeps users' text from controlling the terminal.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Assignment, GangPlacement, NewClaim, Pod, Price, keys};

pub(crate) const HOURS_PER_MONTH: f64 = 730.0;

/// Whether a terminal would obey the character, or reorder the text around it.
fn is_terminal_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of bounded length that shows as it reads.
pub(crate) fn printable(text: &str) -> String {
    const LONGEST: usize = 2000;
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        if count == LONGEST {
            return line + "...";
        } else if is_terminal_control(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// JSON must escape only the characters below space, but terminals obey some above it too.
pub(crate) fn escaped(json: &str) -> String {
    let (mut text, mut written) = (String::new(), 0);
    for (at, character) in
        json.char_indices().filter(|(_, character)| *character > '~' && is_terminal_control(*character))
    {
        text += &format!("{}\\u{:04x}", &json[written..at], u32::from(character));
        written = at + character.len_utf8();
    }
    text + &json[written..]
}

/// `a, b and 7 more`.
pub(crate) fn abridged(items: impl ExactSizeIterator<Item = impl ToString>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let shown = items.take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// `1 node`, `2 nodes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `$1,234.50`, with `decimals` places.
pub(crate) fn money(dollars: f64, decimals: usize) -> String {
    let mut digits = format!("{:.decimals$}", dollars.abs());
    let whole = digits.find('.').unwrap_or(digits.len());
    for position in (1..whole).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    format!("{}${digits}", if dollars < 0.0 { "-" } else { "" })
}

/// With its thousands grouped.
pub(crate) fn number(number: f64, decimals: usize) -> String {
    money(number, decimals).replace('$', "")
}

/// `45s`, `1h30m` or `2d12h`, as the flags of a simulation take it.
pub(crate) fn span(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let parts = [(whole / 86_400, 'd'), (whole / 3600 % 24, 'h'), (whole / 60 % 60, 'm'), (whole % 60, 's')];
    let text = String::from_iter(parts.iter().filter(|(amount, _)| *amount > 0).map(|(n, unit)| format!("{n}{unit}")));
    if text.is_empty() { "0s".to_owned() } else { text }
}

pub(crate) fn monthly(price: Price) -> String {
    money(price.dollars() * HOURS_PER_MONTH, 2)
}

pub(crate) fn expected_label<'a>(claim: &'a NewClaim, key: &str) -> &'a str {
    claim.expected.labels.get(key).map_or("", |value| value)
}

/// Where a gang goes, as a phrase that follows its name.
pub(crate) fn gang_placement(GangPlacement { claims, nodes, domains }: &GangPlacement) -> String {
    let sorts = [(claims.len(), "new node"), (nodes.len(), "existing node")];
    let sorts: Vec<_> = sorts.into_iter().filter(|(number, _)| *number > 0).map(|(n, noun)| count(n, noun)).collect();
    let domains = BTreeSet::from_iter(domains.values().flatten().map(|(key, value)| format!("{key}={value}")));
    let within = if domains.is_empty() { String::new() } else { format!(", in {}", abridged(domains.iter(), 4)) };
    match sorts.is_empty() {
        true => format!("has its minimum already{within}"),
        false => format!("gets its minimum on {}{within}", sorts.join(" and ")),
    }
}

/// `new node general-1 (m5.large, us-east-1a, spot, $0.0960/h)`.
pub(crate) fn new_node(claim: &NewClaim) -> String {
    let [zone, capacity_type] = [keys::ZONE, keys::CAPACITY_TYPE].map(|key| expected_label(claim, key));
    let (instance_type, price) = (&claim.expected.instance_type, claim.expected.price);
    format!("new node {} ({instance_type}, {zone}, {capacity_type}, {price})", claim.name)
}

/// `shop/web x3, shop/cart and 2 more`, the largest first.
pub(crate) fn workloads<'a>(pods: impl IntoIterator<Item = &'a Pod>, most: usize) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for pod in pods {
        *counts.entry((&*pod.namespace, workload(pod))).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let describe = |((namespace, name), count): &(_, usize)| match count {
        1 => format!("{namespace}/{name}"),
        _ => format!("{namespace}/{name} x{count}"),
    };
    abridged(counts.iter().map(describe), most)
}

pub(crate) fn pods_of(assignments: &[Assignment]) -> impl Iterator<Item = &Pod> {
    assignments.iter().map(|assignment| &*assignment.pod)
}

/// `Deployment shop/web`, or `Pod shop/debug` for a pod that has no owner.
pub(crate) fn workload_object(pod: &Pod) -> String {
    let name = workload(pod);
    let kind = pod.owner.as_ref().map_or("Pod", |owner| if *owner.name == *name { &owner.kind } else { "Deployment" });
    format!("{kind} {}/{name}", pod.namespace)
}

/// People know a ReplicaSet's pods by their Deployment, whose name it extends with the template's hash.
pub(crate) fn workload(pod: &Pod) -> &str {
    let Some(owner) = &pod.owner else { return &pod.name };
    let deployment = || owner.name.strip_suffix(&**pod.labels.get("pod-template-hash")?)?.strip_suffix('-');
    deployment().unwrap_or(&owner.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_groups_thousands() {
        let shown = [0.5, 999.994, 999.996, -1234567.0, 123456.0].map(|dollars| money(dollars, 2));
        assert_eq!(shown, ["$0.50", "$999.99", "$1,000.00", "-$1,234,567.00", "$123,456.00"]);
    }
}
