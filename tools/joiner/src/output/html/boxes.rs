//! Nodes as boxes filled by their pods. Where there are many, a box stands for like nodes and shows their average.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Node, Pod, Price, Role, Snapshot, keys};

use super::palette::{Palette, is_daemon};
use super::{monthly, number, percent, width};
use crate::words::{count, printable, workloads};

const MAX_BOXES: usize = 30;
/// The others are folded away.
const MAX_OPEN_BOXES: usize = 8;
const MAX_WAITING_DOTS: usize = 120;
/// A lane can show this many pods apart.
const MAX_SLICES: f64 = 36.0;

pub(super) struct Side {
    pub(super) caption: &'static str,
    pub(super) summary: String,
    pub(super) waiting: Option<Waiting>,
    pub(super) boxes: Vec<NodeBox>,
    /// With how many nodes they stand for, in words.
    pub(super) folded: Option<(String, Vec<NodeBox>)>,
}

pub(super) struct Waiting {
    pub(super) title: String,
    pub(super) colours: Vec<usize>,
    pub(super) contents: String,
}

pub(super) struct NodeBox {
    /// `removed`, `new`, or nothing for a node that is on both sides.
    pub(super) fate: &'static str,
    pub(super) nodes: usize,
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) price: String,
    pub(super) lanes: [Lane; 2],
    pub(super) contents: String,
}

pub(super) struct Lane {
    pub(super) name: &'static str,
    pub(super) fill: String,
    /// Of one node.
    pub(super) size: String,
    pub(super) blocks: Vec<Block>,
}

/// The pods of one colour, drawn as equal slices.
pub(super) struct Block {
    pub(super) colour: usize,
    pub(super) width: String,
    pub(super) slices: usize,
    pub(super) title: String,
}

/// How nodes are grouped into boxes, from the finest to the coarsest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Grouping {
    Name,
    Fill,
    Type,
    Pool,
}

type Group<'a> = (&'static str, Vec<&'a Node>);

pub(super) fn sides(snapshots: [&Snapshot; 2], captions: [&'static str; 2], palette: &Palette) -> [Side; 2] {
    let names = snapshots.map(|snapshot| snapshot.nodes.iter().map(|node| &node.name).collect::<BTreeSet<_>>());
    let grouped = |grouping| {
        [0, 1].map(|side| {
            let fate = |node: &Node| if names[1 - side].contains(&node.name) { "" } else { ["removed", "new"][side] };
            groups(snapshots[side], grouping, fate)
        })
    };
    // Both sides are grouped alike, so that they can be compared. Grouping by pool is the last resort, since it hides
    // the types.
    let fits = |sides: &[Vec<Group>; 2], most: usize| sides.iter().all(|groups| groups.len() <= most);
    let levels = [(Grouping::Name, MAX_BOXES), (Grouping::Fill, MAX_BOXES), (Grouping::Type, 4 * MAX_BOXES)];
    let finest = levels.into_iter().find_map(|(grouping, most)| Some(grouped(grouping)).filter(|it| fits(it, most)));
    let mut groups = finest.unwrap_or_else(|| grouped(Grouping::Pool));

    [0, 1].map(|side| {
        let nodes = &snapshots[side].nodes;
        let cost = monthly(nodes.iter().filter_map(|node| node.price).sum());
        let groups = bounded(std::mem::take(&mut groups[side]));
        let mut boxes: Vec<_> = groups.iter().map(|(fate, nodes)| node_box(fate, nodes, palette)).collect();
        let folded = (boxes.len() > MAX_OPEN_BOXES + 2).then(|| {
            let folded = boxes.split_off(MAX_OPEN_BOXES);
            (count(folded.iter().map(|it| it.nodes).sum(), "more node"), folded)
        });
        Side {
            caption: captions[side],
            summary: format!("{} · {cost} a month", count(nodes.len(), "node")),
            waiting: waiting(snapshots[side], palette),
            boxes,
            folded,
        }
    })
}

/// The dearest first.
fn groups(snapshot: &Snapshot, grouping: Grouping, fate: impl Fn(&Node) -> &'static str) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::<_, Vec<&Node>>::new();
    for node in &snapshot.nodes {
        let quarter = |resource| {
            let (requested, allocatable) = totals([&**node].into_iter(), resource);
            ((4.0 * requested / allocatable) as u8).min(3)
        };
        let name = (grouping == Grouping::Name).then_some(&node.name);
        let fill = (grouping <= Grouping::Fill).then(|| quarter(keys::CPU).max(quarter(keys::MEMORY)));
        let offering =
            (grouping <= Grouping::Type).then(|| [keys::INSTANCE_TYPE, keys::CAPACITY_TYPE].map(|key| node.label(key)));
        groups.entry((fate(node), node.pool(), offering, name, fill)).or_default().push(node);
    }
    let mut groups: Vec<_> = groups.into_iter().map(|((fate, ..), nodes)| (fate, nodes)).collect();
    groups.sort_by_cached_key(|(_, nodes)| Reverse(price(nodes)));
    groups
}

/// Merges the cheapest groups, so that every node is still in some box, and puts those that change first.
fn bounded(mut groups: Vec<Group>) -> Vec<Group> {
    if groups.len() > MAX_BOXES {
        let mut rest = BTreeMap::<_, Vec<_>>::new();
        groups.drain(MAX_BOXES - 2..).for_each(|(fate, nodes)| rest.entry(fate).or_default().extend(nodes));
        groups.extend(rest);
    }
    groups.sort_by_key(|(fate, _)| fate.is_empty());
    groups
}

fn price(nodes: &[&Node]) -> Option<Price> {
    nodes.iter().filter_map(|node| node.price).reduce(|sum, price| sum + price)
}

fn node_box(fate: &'static str, nodes: &[&Node], palette: &Palette) -> NodeBox {
    let shared = |noun: &str, of: &dyn Fn(&Node) -> Option<&str>| {
        let values: BTreeSet<_> = nodes.iter().map(|node| of(node)).collect();
        match values.len() {
            1 => values.into_iter().flatten().next().map(printable),
            many => Some(count(many, noun)),
        }
    };
    let name = if let [node] = nodes { Some(printable(&node.name)) } else { None };
    let pool = shared("pool", &|node| node.pool().map(|pool| &**pool)).unwrap_or_else(|| "no pool".to_owned());
    let capacity_type = shared("capacity type", &|node| node.label(keys::CAPACITY_TYPE));
    let subtitle: Vec<_> = [name, Some(pool), capacity_type].into_iter().flatten().collect();
    let pods: Vec<&Pod> = nodes.iter().flat_map(|node| node.pods.iter().map(|pod| &**pod)).collect();
    NodeBox {
        fate,
        nodes: nodes.len(),
        title: shared("type", &|node| node.label(keys::INSTANCE_TYPE)).unwrap_or_else(|| "Unknown type".to_owned()),
        subtitle: subtitle.join(" · "),
        price: price(nodes).map_or("no price".to_owned(), monthly),
        lanes: [("CPU", keys::CPU), ("Memory", keys::MEMORY)].map(|lane| draw_lane(lane, nodes, &pods, palette)),
        contents: contents(pods.iter().copied().filter(|pod| !is_daemon(pod)).collect()),
    }
}

fn draw_lane((name, resource): (&'static str, &str), nodes: &[&Node], pods: &[&Pod], palette: &Palette) -> Lane {
    let (requested, allocatable) = totals(nodes.iter().copied(), resource);
    let room = allocatable.max(requested);
    let mut by_colour = BTreeMap::<_, (usize, f64)>::new();
    for pod in pods {
        let (pods, sum) = by_colour.entry(palette.colour(pod)).or_default();
        (*pods, *sum) = (*pods + 1, *sum + pod.shape.requests.get(resource) as f64);
    }
    let blocks = by_colour.into_iter().filter(|(_, (_, sum))| *sum > 0.0).map(|(colour, (pods, sum))| Block {
        colour,
        width: width(sum, room),
        slices: (pods / nodes.len()).min((MAX_SLICES * sum / room) as usize).max(1),
        title: format!("{}: {}, {}", palette.name(colour), count(pods, "pod"), amount(sum, resource)),
    });
    let size = amount(allocatable / nodes.len() as f64, resource);
    Lane { name, fill: percent(requested, allocatable), size, blocks: blocks.collect() }
}

pub(super) fn waiting_pods(snapshot: &Snapshot) -> Vec<&Pod> {
    snapshot.pending.iter().map(|pod| &**pod).filter(|pod| pod.role != Role::Placeholder).collect()
}

fn waiting(snapshot: &Snapshot, palette: &Palette) -> Option<Waiting> {
    let pods = waiting_pods(snapshot);
    let mut colours: Vec<_> = pods.iter().map(|pod| palette.colour(pod)).collect();
    colours.sort_unstable();
    (!pods.is_empty()).then(|| Waiting {
        title: format!("{} without a node", count(pods.len(), "pod")),
        colours: colours.into_iter().step_by(pods.len().div_ceil(MAX_WAITING_DOTS)).collect(),
        contents: printable(&workloads(pods, 3)),
    })
}

/// In words, for those who cannot tell the colours apart.
fn contents(pods: Vec<&Pod>) -> String {
    if pods.is_empty() { "No workload pods".to_owned() } else { printable(&workloads(pods, 2)) }
}

/// What is requested, and what is allocatable.
pub(super) fn totals<'a>(nodes: impl Iterator<Item = &'a Node>, resource: &str) -> (f64, f64) {
    nodes.fold((0.0, 0.0), |(requested, allocatable), node| {
        (requested + node.pods.requested().get(resource) as f64, allocatable + node.allocatable.get(resource) as f64)
    })
}

pub(super) fn amount(amount: f64, resource: &str) -> String {
    let (size, unit) = if resource == keys::CPU { (amount / 1000.0, "CPU") } else { (amount / 2_f64.powi(30), "GiB") };
    format!("{} {unit}", number(size, usize::from(size > 0.0 && size < 10.0)))
}
