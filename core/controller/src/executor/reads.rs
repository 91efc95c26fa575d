//! Consistent reads into the index.

use futures::{StreamExt, TryStreamExt};
use joiner_state::{Kind, RawObject};
use kube::Resource;
use kube::runtime::watcher::Event;

use super::{Done, Executor};
use crate::client::{Call, Page, if_found, path};
use crate::message::{Message, PodList, Query, Signal, Source};
use crate::objects::{name_of, uid_of};

const PARALLEL_READS: usize = 4;

impl Executor {
    /// Indexes the pods that are on the nodes now, and drops those that no longer are.
    pub(super) async fn read_pods(&self, lists: Vec<PodList>) -> Done {
        futures::stream::iter(lists)
            .map(|list| self.read_list(list))
            .buffer_unordered(PARALLEL_READS)
            .try_collect()
            .await
    }

    async fn read_list(&self, PodList { node, mut known }: PodList) -> Done {
        let selector = node.map_or("%21%3D".into(), |node| format!("%3D{node}"));
        // With no resource version, the answer is as new as etcd's.
        let first = format!("/api/v1/pods?limit={}&fieldSelector=spec.nodeName{selector}", Page::SIZE);
        let mut next = Some(first.clone());
        while let Some(path) = next {
            let page: Page = self.api.fetch(Call::get(path)).await?;
            next = page.next(&first);
            for raw in page.items.iter().flatten() {
                if !known.remove(uid_of(raw)).is_some_and(|it| it.is_at(raw.meta().resource_version.as_deref())) {
                    self.index_raw(Kind::Pod, raw).await?;
                }
            }
        }
        for uid in known.into_keys() {
            self.signal(Signal::PodGone(uid)).await?;
        }
        Ok(())
    }

    /// Indexes all that the last leader did to claims and nodes. Without it, a new leader could buy a node again,
    /// overrun a budget, or take an instance for an orphan.
    pub(crate) async fn read_claims_and_nodes(&self) -> Done {
        tokio::try_join!(self.catch_up(Kind::NodeClaim, path::CLAIMS), self.catch_up(Kind::Node, path::NODES)).map(drop)
    }

    /// Lists only metadata, and reads the objects that differ from the index. Usually none does.
    async fn catch_up(&self, kind: Kind, collection: &str) -> Done {
        let mut versions = self.inbox.ask(|reply| Query::Versions(kind, reply)).await;
        let first = format!("{collection}?limit={}", Page::SIZE);
        let mut next = Some(first.clone());
        while let Some(path) = next {
            let page: Page = self.api.fetch_metadata(Call::get(path)).await?;
            next = page.next(&first);
            let differs =
                |it: &&RawObject| versions.remove(name_of(*it)).as_deref() != it.meta().resource_version.as_deref();
            let paths = page.items.iter().flatten().filter(differs).map(|it| format!("{collection}/{}", name_of(it)));
            let reads = Vec::from_iter(paths).into_iter().map(|path| self.read(kind, path));
            futures::future::try_join_all(reads).await?;
        }
        self.signal(Signal::ObjectsGone { kind, versions }).await
    }

    /// As a watch event, so that an object which cannot be decoded is reported and holds up nothing.
    async fn read(&self, kind: Kind, path: String) -> Done {
        if let Some(raw) = if_found(self.api.fetch(Call::get(path)).await)? {
            self.inbox.send(Message::Watch(Source::Index(kind), Event::Apply(raw))).await;
        }
        Ok(())
    }
}
