//! Node classes, their catalogues, and the offerings that are unavailable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{NodeClass, Offer, Shortage};
use joiner_crds::{NodeClaim, NodeClassRef};
use joiner_model::{Catalog, Labels, SignedDuration, Text, Timestamp};
use joiner_state::{Class, Context, RawObject, Settings};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use rustc_hash::FxHashMap;

use crate::back_off::doubling;
use crate::message::{Command, Job, Signal, Step};
use crate::objects::{is_deleting, name_of};
use crate::outbox::Outbox;
use crate::provider_info::ProviderInfo;

const REFRESH: SignedDuration = SignedDuration::from_mins(1);
const FIRST_SHORTAGE_MS: i64 = 60_000;
const LONGEST_SHORTAGE_MS: i64 = 16 * 60_000;
/// Once an offering has been available for this long, its next shortage counts as its first.
const SHORTAGE_MEMORY: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub(crate) struct Classes {
    entries: BTreeMap<Text, Entry>,
    /// Those that a list in progress has not shown yet.
    unlisted: BTreeSet<Text>,
    shortages: FxHashMap<Shortage, Avoidance>,
    /// Claims whose offering is to be avoided, once their class has a catalogue to find it in.
    interrupted: Vec<(Arc<NodeClaim>, Duration)>,
    /// The classes as plans and launches see them, with the shortages marked.
    marked: BTreeMap<NodeClassRef, Class>,
    marked_until: Timestamp,
}

struct Entry {
    object: Arc<NodeClass>,
    /// The last good catalogue, or why there has been none. `None` until the provider has been asked.
    catalog: Option<Result<Arc<Catalog>, String>>,
    refresh_at: Timestamp,
}

#[derive(Default)]
struct Avoidance {
    until: Timestamp,
    count: u32,
}

/// Why a class's pools cannot launch, as the reason and message of `NodeClassReady`.
pub(crate) struct Unready {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Classes {
    pub(crate) fn names(&self) -> impl Iterator<Item = Text> {
        self.entries.keys().cloned()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<NodeClass>> {
        self.entries.get(name).map(|entry| &entry.object)
    }

    /// As the provider has it.
    pub(crate) fn catalog(&self, name: &str) -> Option<&Arc<Catalog>> {
        self.entries.get(name)?.catalog.as_ref()?.as_ref().ok()
    }

    /// With the shortages marked unavailable.
    pub(crate) fn marked_catalog(&self, class: &NodeClassRef) -> Option<&Arc<Catalog>> {
        self.catalog(&class.name).and(self.marked.get(class)).map(|class| &class.catalog)
    }

    /// Whether the provider has answered for every class, if only with an error.
    pub(crate) fn have_catalogs(&self) -> bool {
        self.entries.values().all(|entry| entry.catalog.is_some())
    }

    pub(crate) fn unready(&self, name: &str) -> Option<Unready> {
        let unready = |reason: &str, what: &str| {
            Some(Unready { reason: reason.into(), message: format!("node class {name} {what}") })
        };
        let Some(class) = self.get(name) else { return unready("NodeClassNotFound", "does not exist") };
        if is_deleting(&**class) {
            return unready("NodeClassTerminating", "is being deleted");
        }
        let mut conditions = class.data["status"]["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|condition| condition["type"] == "Ready");
        let field = |name: &str| ready.and_then(|ready| ready[name].as_str()).filter(|text| !text.is_empty());
        match field("status") {
            Some("True") => None,
            Some("False") => unready(
                field("reason").unwrap_or("NodeClassNotReady"),
                &format!("is not ready: {}", field("message").unwrap_or("its Ready condition is False")),
            ),
            _ => unready("NodeClassReadinessUnknown", "has not said whether it is ready"),
        }
    }

    pub(crate) fn observe(&mut self, out: &mut Outbox, event: Event<RawObject>) {
        match event {
            Event::Init => return self.unlisted = self.entries.keys().cloned().collect(),
            Event::InitDone => std::mem::take(&mut self.unlisted).iter().for_each(|name| _ = self.entries.remove(name)),
            Event::Delete(raw) => _ = self.entries.remove(name_of(&raw)),
            Event::Apply(raw) | Event::InitApply(raw) => {
                let name = Text::from(name_of(&raw));
                self.unlisted.remove(&name);
                let object = match serde_json::from_str::<NodeClass>(raw.json().get()) {
                    Ok(object) => Arc::new(object),
                    Err(error) => return tracing::error!(class = &*name, %error, "cannot read a node class"),
                };
                // A list repeats every class, and a new `Arc` would have each claim's drift checked again.
                if self.get(&name).is_some_and(|known| known.resource_version() == object.resource_version()) {
                    return;
                }
                let catalog = self.entries.remove(&name).and_then(|entry| entry.catalog);
                self.entries.insert(name.clone(), Entry { object, catalog, refresh_at: Timestamp::UNIX_EPOCH });
                out.restart(Job::Class(name));
            }
        }
        self.marked_until = Timestamp::UNIX_EPOCH;
        out.signal(Signal::ClassesChanged);
    }

    pub(crate) fn refresh_soon(&mut self, out: &mut Outbox, name: &str) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.refresh_at = Timestamp::UNIX_EPOCH;
            out.wake(Job::Class(name.into()));
        }
    }

    pub(crate) fn reconcile(&mut self, now: Timestamp, name: &str) -> Step {
        let Some(entry) = self.entries.get_mut(name) else { return Step::Idle };
        if now < entry.refresh_at {
            return Step::At(entry.refresh_at);
        }
        entry.refresh_at = now + REFRESH;
        Command::ReadCatalog(entry.object.clone()).into()
    }

    pub(crate) fn set_catalog(
        &mut self,
        now: Timestamp,
        out: &mut Outbox,
        name: &str,
        read: Result<Arc<Catalog>, String>,
    ) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if read.is_err() {
            entry.refresh_at = Timestamp::UNIX_EPOCH;
        }
        match (&entry.catalog, &read) {
            (Some(Ok(old)), Ok(new)) if Arc::ptr_eq(old, new) => return,
            (Some(_), Err(_)) => return,
            _ => entry.catalog = Some(read),
        }
        for (claim, duration) in std::mem::take(&mut self.interrupted) {
            self.avoid_offering_of(now, claim, duration);
        }
        self.marked_until = Timestamp::UNIX_EPOCH;
        out.signal(Signal::ClassesChanged);
    }

    /// Keeps offerings out of plans and launches, for longer each time they fail again.
    pub(crate) fn avoid(&mut self, now: Timestamp, shortages: Vec<Shortage>) {
        for shortage in shortages {
            let avoidance = self.shortages.entry(shortage).or_default();
            // Launches that ran at the same time report the same shortage, which counts once.
            if avoidance.until <= now {
                avoidance.count = if avoidance.until + SHORTAGE_MEMORY < now { 1 } else { avoidance.count + 1 };
                avoidance.until = now + doubling(FIRST_SHORTAGE_MS, avoidance.count, LONGEST_SHORTAGE_MS);
                self.marked_until = Timestamp::UNIX_EPOCH;
            }
        }
    }

    /// Keeps offerings out of plans and launches for as long as the provider says.
    pub(crate) fn avoid_for(
        &mut self,
        now: Timestamp,
        shortages: impl IntoIterator<Item = Shortage>,
        duration: Duration,
    ) {
        let until = now + duration.min(Duration::from_hours(24));
        for shortage in shortages {
            let avoidance = self.shortages.entry(shortage).or_default();
            avoidance.until = avoidance.until.max(until);
            self.marked_until = Timestamp::UNIX_EPOCH;
        }
    }

    pub(crate) fn avoid_offering_of(&mut self, now: Timestamp, claim: Arc<NodeClaim>, duration: Duration) {
        let Some(entry) = self.entries.get(&*claim.spec.node_class_ref.name) else { return };
        // A new leader may hear of an interruption before it has any catalogue.
        let Some(Ok(catalog)) = &entry.catalog else { return self.interrupted.push((claim, duration)) };
        let labels = joiner_model::labels(claim.labels().iter().map(|(key, value)| (&**key, &**value)));
        let found =
            catalog.offering_of(&labels).map(|(instance_type, offering)| Offer { instance_type, offering }.shortage());
        self.avoid_for(now, found, duration);
    }

    /// Marks the catalogues again, if a class or a shortage has changed or a shortage has ended.
    pub(crate) fn update(&mut self, now: Timestamp, provider: &ProviderInfo, settings: &Settings) {
        if now < self.marked_until {
            return;
        }
        self.shortages.retain(|_, avoidance| now < avoidance.until + SHORTAGE_MEMORY);
        let active = || self.shortages.iter().filter(|(_, avoidance)| now < avoidance.until);
        self.marked_until = active().map(|(_, avoidance)| avoidance.until).min().unwrap_or(Timestamp::MAX);
        let active: Vec<_> = active().map(|(shortage, _)| shortage).collect();
        // Classes that share a catalogue go on sharing it.
        let mut by_original: FxHashMap<*const Catalog, Arc<Catalog>> = FxHashMap::default();
        self.marked.clear();
        for (name, entry) in &self.entries {
            let (catalog, problem) = match &entry.catalog {
                Some(Ok(whole)) => {
                    let mark = || without(whole, &active, provider.premium_label, settings.gates.reserved_capacity);
                    (by_original.entry(Arc::as_ptr(whole)).or_insert_with(mark).clone(), None)
                }
                Some(Err(why)) => {
                    (Arc::default(), Some(format!("cannot list the instance types of class {name}: {why}")))
                }
                None => (Arc::default(), Some(format!("waits for the instance types of class {name}"))),
            };
            let unusable = self.unready(name).map(|unready| format!("cannot launch: {}", unready.message)).or(problem);
            let (group, kind) = (provider.class.group.clone(), provider.class.kind.clone());
            let class = Class { catalog, unusable: unusable.map(Into::into) };
            self.marked.insert(NodeClassRef { group, kind, name: name.to_string() }, class);
        }
    }

    pub(crate) fn fill(&self, context: &mut Context) {
        context.classes = self.marked.clone();
    }
}

fn without(
    catalog: &Arc<Catalog>,
    shortages: &[&Shortage],
    premium: Option<(&str, &str)>,
    uses_reservations: bool,
) -> Arc<Catalog> {
    let mut catalog = catalog.clone();
    if !uses_reservations && catalog.types.iter().flat_map(|it| &it.offerings).any(|it| it.reservation.is_some()) {
        for offering in Arc::make_mut(&mut catalog).types.iter_mut().flat_map(|it| &mut it.offerings) {
            offering.available &= offering.reservation.is_none();
        }
    }
    for shortage in shortages {
        let Some(at) = catalog.types.iter().position(|it| it.name == shortage.instance_type) else { continue };
        for offering in &mut Arc::make_mut(&mut catalog).types[at].offerings {
            offering.available &= !is_hit(&offering.labels, &shortage.offering, premium);
        }
    }
    catalog
}

/// A shortage covers its own offering, and the one that differs only in having the premium label.
fn is_hit(offering: &Labels, short: &Labels, premium: Option<(&str, &str)>) -> bool {
    let spared = premium.filter(|(key, value)| offering.get(*key).is_some_and(|own| &**own == *value));
    let counts = |(own, _): &(&Text, &Text)| spared.is_none_or(|(key, _)| &***own != key);
    offering.iter().filter(counts).eq(short.iter().filter(counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_covers_the_premium_offering_too_but_not_the_other_way_round() {
        let offering = |(zone, tenancy)| joiner_model::labels([("zone", zone), ("tenancy", tenancy)]);
        let all = [("a", "shared"), ("a", "own"), ("b", "own")].map(offering);
        let hit = |short: usize, premium| all.each_ref().map(|it| is_hit(it, &all[short], premium));
        assert_eq!(hit(0, Some(("tenancy", "own"))), [true, true, false]);
        assert_eq!(hit(1, Some(("tenancy", "own"))), [false, true, false]);
        assert_eq!(hit(0, None), [true, false, false]);
    }
}
