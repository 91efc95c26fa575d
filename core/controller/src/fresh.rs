//! Reading the API server into the index. A watch may lag without saying so, and some steps cannot be taken back.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use joiner_model::Text;
use joiner_state::{Index, Key, Kind, RawObject};
use kube::Resource;
use kube::runtime::watcher::Event;

use crate::client::{Call, Page, if_found, path};
use crate::link::Link;
use crate::objects::{name_of, uid_of};
use crate::queue::Failure;
use crate::state::State;

const PARALLEL_READS: usize = 4;

/// Indexes the pods that are on these nodes now, and drops those that no longer are.
pub(crate) fn pods_on(state: &State, nodes: &[Text]) -> impl Future<Output = Result<(), Failure>> + use<> {
    // Some API servers scan every pod to answer for one node, so a large share of the nodes is read in one go.
    let is_most = nodes.len() > PARALLEL_READS && nodes.len() * 4 >= state.index.nodes().count();
    let known = |nodes: &[Text]| -> HashSet<_> {
        nodes.iter().flat_map(|node| state.index.pods_on(node)).map(|record| record.pod.uid.clone()).collect()
    };
    let lists = match is_most {
        true => vec![("spec.nodeName%21%3D".into(), known(nodes))],
        false => nodes.chunks(1).map(|node| (format!("spec.nodeName%3D{}", node[0]), known(node))).collect(),
    };
    let link = state.link.clone();
    let reads = futures::stream::iter(lists).map(move |(selector, known)| read_pods(link.clone(), selector, known));
    reads.buffer_unordered(PARALLEL_READS).try_collect()
}

/// `unlisted` are the uids of the pods that the list should show.
async fn read_pods(link: Link, field_selector: String, mut unlisted: HashSet<Text>) -> Result<(), Failure> {
    // With no resource version, the answer is as new as etcd's.
    let first = format!("/api/v1/pods?limit={}&fieldSelector={field_selector}", Page::SIZE);
    let mut next = Some(first.clone());
    while let Some(path) = next {
        let page: Page = link.api.fetch(Call::get(path)).await?;
        next = page.next(&first);
        page.items.iter().flatten().for_each(|raw| _ = unlisted.remove(uid_of(raw)));
        link.ask(move |state| page.items.iter().flatten().try_for_each(|raw| index_pod(state, raw))).await?;
    }
    link.tell(move |state| unlisted.iter().for_each(|uid| forget_pod(state, uid))).await;
    Ok(())
}

/// For a pod that the API server no longer has. The watch may never have shown it, and then never shows it go.
pub(crate) fn forget_pod(state: &mut State, uid: &str) {
    if let Some(key) = state.index.pod(uid).map(|record| record.key()) {
        let changes = state.index.delete(&key);
        state.absorb(changes);
    }
}

fn index_pod(state: &mut State, pod: &RawObject) -> Result<(), Failure> {
    if state.index.pod(uid_of(pod)).map(|known| &*known.resource_version) != pod.meta().resource_version.as_deref() {
        let changes = state.index.apply(pod.decode(Kind::Pod).map_err(|error| Failure::Other(error.to_string()))?);
        state.absorb(changes);
    }
    Ok(())
}

/// Indexes all that the last leader did to claims and nodes. Without it, a new one could buy a node again, overrun a
/// budget, or take a machine for an orphan.
pub(crate) async fn machines(link: &Link) -> Result<(), Failure> {
    tokio::try_join!(catch_up(link, Kind::NodeClaim, path::CLAIMS), catch_up(link, Kind::Node, path::NODES)).map(drop)
}

/// Lists only metadata, and reads the objects that differ: after a sound watch, next to none.
async fn catch_up(link: &Link, kind: Kind, collection: &str) -> Result<(), Failure> {
    let mut unlisted = link.ask(move |state| versions(&state.index, kind)).await;
    let first = format!("{collection}?limit={}", Page::SIZE);
    let mut next = Some(first.clone());
    while let Some(path) = next {
        let page: Page = link.api.fetch_metadata(Call::get(path)).await?;
        next = page.next(&first);
        let differs = |it: &&RawObject| unlisted.remove(name_of(*it)) != it.meta().resource_version;
        let paths = page.items.iter().flatten().filter(differs).map(|it| format!("{collection}/{}", name_of(it)));
        let reads = Vec::from_iter(paths).into_iter().map(|path| read(link, kind, path));
        futures::future::try_join_all(reads).await?;
    }
    link.tell(move |state| {
        let held = versions(&state.index, kind);
        for (name, _) in unlisted.iter().filter(|(name, version)| held.get(*name) == Some(version)) {
            let changes = state.index.delete(&Key::new(kind, "", name));
            state.absorb(changes);
        }
    })
    .await;
    Ok(())
}

/// As a watch would show it, so that an object which cannot be decoded is reported and holds up nothing.
async fn read(link: &Link, kind: Kind, path: String) -> Result<(), Failure> {
    if let Some(raw) = if_found(link.api.fetch(Call::get(path)).await)? {
        link.tell(move |state| state.observe(kind, Event::Apply(raw))).await;
    }
    Ok(())
}

/// The resource version of each claim or node, by name.
fn versions(index: &Index, kind: Kind) -> HashMap<String, String> {
    if kind == Kind::Node {
        return index.nodes().map(|node| (node.name.to_string(), node.resource_version.to_string())).collect();
    }
    index.claims().filter_map(|it| Some((name_of(&**it).into(), it.metadata.resource_version.clone()?))).collect()
}
