//! Node classes, their catalogues, and the offerings that have run out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{NodeClass, Offer, Shortage};
use joiner_crds::{NodeClaim, NodeClassRef};
use joiner_model::{Catalog, Labels, SignedDuration, Text, Timestamp};
use joiner_state::{Class, RawObject};
use kube::ResourceExt;
use kube::runtime::watcher::Event;

use crate::link::Link;
use crate::objects::{is_deleting, name_of};
use crate::queue::{Failure, Key, Step, doubling};
use crate::state::State;
use crate::{pools, provisioning};

const REFRESH: SignedDuration = SignedDuration::from_mins(1);
const FIRST_SHORTAGE_MS: i64 = 60_000;
const LONGEST_SHORTAGE_MS: i64 = 16 * 60_000;
/// An offering that has been back for this long starts afresh.
const SHORTAGE_MEMORY: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub(crate) struct Classes {
    entries: BTreeMap<Text, Entry>,
    unlisted: BTreeSet<Text>,
    shortages: HashMap<Shortage, Avoidance>,
    /// Claims whose offering is to be avoided, once their class has a catalogue to find it in.
    interrupted: Vec<(Arc<NodeClaim>, Duration)>,
    /// When the catalogues in the context stop being right.
    context_expires: Timestamp,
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

    #[cfg(test)]
    pub(crate) fn assume_described(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.catalog = Some(Ok(Arc::default())));
    }

    pub(crate) fn are_described(&self) -> bool {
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
}

pub(crate) fn observe(state: &mut State, event: Event<RawObject>) {
    let classes = &mut state.classes;
    match event {
        Event::Init => return classes.unlisted = classes.entries.keys().cloned().collect(),
        Event::InitDone => {
            std::mem::take(&mut classes.unlisted).iter().for_each(|name| drop(classes.entries.remove(name)))
        }
        Event::Delete(raw) => drop(classes.entries.remove(name_of(&raw))),
        Event::Apply(raw) | Event::InitApply(raw) => {
            let name = Text::from(name_of(&raw));
            classes.unlisted.remove(&name);
            let object = match serde_json::from_str::<NodeClass>(raw.json().get()) {
                Ok(object) => Arc::new(object),
                Err(error) => return tracing::error!(class = &*name, %error, "cannot read a node class"),
            };
            let catalog = classes.entries.remove(&name).and_then(|entry| entry.catalog);
            classes.entries.insert(name.clone(), Entry { object, catalog, refresh_at: Timestamp::UNIX_EPOCH });
            state.queue.wake_afresh(Key::Class(name));
        }
    }
    changed(state);
}

fn changed(state: &mut State) {
    state.classes.context_expires = Timestamp::UNIX_EPOCH;
    if state.is_leading() {
        pools::recheck_all(state);
        provisioning::trigger(state);
        crate::disruption::observe_classes(state);
    }
}

/// Has the class's catalogue read again.
pub(crate) fn refresh_soon(state: &mut State, name: &str) {
    if let Some(entry) = state.classes.entries.get_mut(name) {
        entry.refresh_at = Timestamp::UNIX_EPOCH;
        state.queue.wake(Key::Class(name.into()));
    }
}

pub(crate) fn reconcile(state: &mut State, name: &Text) -> Step {
    let Some(entry) = state.classes.entries.get_mut(name) else { return Step::Rest };
    if state.now < entry.refresh_at {
        return Step::At(entry.refresh_at);
    }
    entry.refresh_at = state.now + REFRESH;
    let (link, class) = (state.link.clone(), entry.object.clone());
    Step::run(async move { refresh(&link, &class).await })
}

pub(crate) async fn refresh(link: &Link, class: &NodeClass) -> Result<(), Failure> {
    let outcome = link.cloud.catalog(class).await;
    let (name, found) = (Text::from(name_of(class)), outcome.clone().map_err(|error| error.message));
    link.tell(move |state| {
        let Some(entry) = state.classes.entries.get_mut(&name) else { return };
        if found.is_err() {
            entry.refresh_at = Timestamp::UNIX_EPOCH;
        }
        let is_news = match (&entry.catalog, &found) {
            (Some(Ok(old)), Ok(new)) => !Arc::ptr_eq(old, new),
            (Some(_), Err(_)) => false,
            _ => true,
        };
        if is_news {
            entry.catalog = Some(found);
            for (claim, duration) in std::mem::take(&mut state.classes.interrupted) {
                avoid_offering_of(state, claim, duration);
            }
            changed(state);
        }
    })
    .await;
    Ok(outcome.map(drop)?)
}

/// Keeps offerings out of plans and launches, for longer each time they fail again.
pub(crate) fn avoid(state: &mut State, shortages: Vec<Shortage>) {
    let now = state.now;
    for shortage in shortages {
        let avoidance = state.classes.shortages.entry(shortage).or_default();
        // Launches that were under way together say the same thing once.
        if avoidance.until <= now {
            avoidance.count = if avoidance.until + SHORTAGE_MEMORY < now { 1 } else { avoidance.count + 1 };
            avoidance.until = now + doubling(FIRST_SHORTAGE_MS, avoidance.count, LONGEST_SHORTAGE_MS);
            state.classes.context_expires = Timestamp::UNIX_EPOCH;
        }
    }
}

/// Keeps offerings out of plans and launches for as long as the provider says.
pub(crate) fn avoid_for(state: &mut State, shortages: impl IntoIterator<Item = Shortage>, duration: Duration) {
    let until = state.now + duration.try_into().unwrap_or(SignedDuration::MAX).min(SignedDuration::from_hours(24));
    for shortage in shortages {
        let avoidance = state.classes.shortages.entry(shortage).or_default();
        avoidance.until = avoidance.until.max(until);
        state.classes.context_expires = Timestamp::UNIX_EPOCH;
    }
}

/// A new leader may hear of an interruption before it has any catalogue.
pub(crate) fn avoid_offering_of(state: &mut State, claim: Arc<NodeClaim>, duration: Duration) {
    let Some(entry) = state.classes.entries.get(&*claim.spec.node_class_ref.name) else { return };
    let Some(Ok(catalog)) = &entry.catalog else { return state.classes.interrupted.push((claim, duration)) };
    let labels = joiner_model::labels(claim.labels().iter().map(|(key, value)| (&**key, &**value)));
    let found =
        catalog.offering_of(&labels).map(|(instance_type, offering)| Offer { instance_type, offering }.shortage());
    avoid_for(state, found, duration);
}

/// Brings `context.classes` up to date.
pub(crate) fn fill_context(state: &mut State) {
    let (now, classes) = (state.now, &mut state.classes);
    if now < classes.context_expires {
        return;
    }
    state.revision += 1;
    classes.shortages.retain(|_, avoidance| now < avoidance.until + SHORTAGE_MEMORY);
    let active: Vec<_> = classes.shortages.iter().filter(|(_, avoidance)| now < avoidance.until).collect();
    classes.context_expires = active.iter().map(|(_, avoidance)| avoidance.until).min().unwrap_or(Timestamp::MAX);
    let active: Vec<_> = active.into_iter().map(|(shortage, _)| shortage).collect();

    let resource = state.link.cloud.provider.class_resource();
    let premium = state.link.cloud.provider.premium_label();
    let uses_reservations = state.index.settings().gates.reserved_capacity;
    // Classes that share a catalogue go on sharing it.
    let mut marked: HashMap<*const Catalog, Arc<Catalog>> = HashMap::new();
    state.context.classes.clear();
    for (name, entry) in &classes.entries {
        let (catalog, problem) = match &entry.catalog {
            Some(Ok(whole)) => (
                marked
                    .entry(Arc::as_ptr(whole))
                    .or_insert_with(|| without(whole, &active, premium, uses_reservations))
                    .clone(),
                None,
            ),
            Some(Err(error)) => {
                (Arc::default(), Some(format!("cannot list the instance types of class {name}: {error}")))
            }
            None => (Arc::default(), Some(format!("waits for the instance types of class {name}"))),
        };
        let unusable = classes.unready(name).map(|unready| format!("cannot launch: {}", unready.message)).or(problem);
        let reference =
            NodeClassRef { group: resource.group.clone(), kind: resource.kind.clone(), name: name.to_string() };
        state.context.classes.insert(reference, Class { catalog, unusable: unusable.map(Into::into) });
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

fn is_hit(offering: &Labels, short: &Labels, premium: Option<(&str, &str)>) -> bool {
    let spared = premium.filter(|(key, value)| offering.get(*key).is_some_and(|own| &**own == *value));
    let counts = |(own, _): &(&Text, &Text)| spared.is_none_or(|(key, _)| &***own != key);
    offering.iter().filter(counts).eq(short.iter().filter(counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_takes_its_premium_twin_along_but_not_the_other_way_round() {
        let offering = |(zone, tenancy)| joiner_model::labels([("zone", zone), ("tenancy", tenancy)]);
        let all = [("a", "shared"), ("a", "own"), ("b", "own")].map(offering);
        let hit = |short: usize, premium| all.each_ref().map(|it| is_hit(it, &all[short], premium));
        assert_eq!(hit(0, Some(("tenancy", "own"))), [true, true, false]);
        assert_eq!(hit(1, Some(("tenancy", "own"))), [false, true, false]);
        assert_eq!(hit(0, None), [true, false, false]);
    }
}
