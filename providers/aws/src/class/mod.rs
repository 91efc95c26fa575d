//! The controller of EC2NodeClasses: their finalizer, hash and status.

mod images;
mod network;
mod profiles;
mod status;
mod validation;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use images::Parameters;
use joiner_aws_model::keys::{CLASS_HASH, CLASS_HASH_VERSION};
use joiner_aws_model::{HASH_VERSION, adopted_hash, class_hash, user_data};
use joiner_cloud::{CloudError, EventReason, NodeClass};
use joiner_crds::{EC2NodeClass, NodeClaim};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use profiles::Profiles;
use serde_json::{Value, json};
use status::{LookupError, Lookups};

use crate::context::{Context, parse_class};
use crate::metrics::DELETION_TIME;
use crate::tasks::{delay, every};
use crate::{gauges, kube_error, lock};

const FINALIZER: &str = "karpenter.k8s.aws/termination";
const PERIOD: Duration = Duration::from_mins(1);
const GAUGE_PERIOD: Duration = Duration::from_secs(10);
const SWEEP_PERIOD: Duration = Duration::from_mins(30);
const CLAIM_POLL: Duration = Duration::from_secs(2);
const KEYS_DROPPED: EventReason = EventReason::warning("UserDataKeysDropped").muted_minutes(30);
const WAITING: EventReason = EventReason::normal("WaitingOnNodeClaimTermination");

struct Classes {
    context: Arc<Context>,
    parameters: Parameters,
    profiles: Profiles,
    /// By name.
    schedules: Mutex<HashMap<String, Schedule>>,
}

/// When a class is next reconciled. Our own writes wake the reconciler too, and must not bring that forward.
#[derive(Default)]
struct Schedule {
    /// The UID and generation that it is for.
    revision: (Option<String>, Option<i64>),
    due: Option<Instant>,
    failures: u32,
    lookups: Lookups,
}

pub(crate) async fn control(context: Arc<Context>) {
    let resource = ApiResource::erase::<EC2NodeClass>(&());
    let controller = Controller::new_with(context.class_api(), watcher::Config::default(), resource);
    let (store, is_observed) = (controller.store(), context.options.observes_cluster_state());
    let gauges = async {
        loop {
            let classes: Vec<_> =
                store.state().iter().filter(|_| is_observed).filter_map(|it| parse_class(it).ok()).collect();
            gauges::show_conditions(&classes);
            tokio::time::sleep(GAUGE_PERIOD).await;
        }
    };
    let classes = Arc::new(Classes {
        context,
        parameters: Parameters::default(),
        profiles: Profiles::default(),
        schedules: Mutex::default(),
    });
    // Watch errors are dropped here, since the core controller watches the same classes and reports them.
    let run = controller.run(wake, |_, never, _| match *never {}, classes.clone()).for_each(async |_| {});
    let sweep = || profiles::sweep(&classes.context, &classes.profiles);
    let sweeps = every(&classes.context, SWEEP_PERIOD, "ProfileCleanUpFailed", "delete idle instance profiles", sweep);
    tokio::join!(run, gauges, sweeps);
}

async fn wake(object: Arc<NodeClass>, classes: Arc<Classes>) -> Result<Action, Infallible> {
    let (context, name, revision) = (&*classes.context, object.name_any(), (object.uid(), object.metadata.generation));
    let kept = lock(&classes.schedules).remove(&name).filter(|it| it.revision == revision);
    let mut schedule = kept.unwrap_or_else(|| Schedule { revision, ..Schedule::default() });
    if schedule.due.is_none_or(|due| due <= Instant::now()) {
        let wait = match reconcile(&classes, &object, &mut schedule.lookups).await {
            Ok(Next::Never) => return Ok(Action::await_change()),
            Ok(Next::After(wait)) => Some(wait),
            Ok(Next::Retry) => None,
            Err(error) => {
                warn(context, &object.object_ref(&ApiResource::erase::<EC2NodeClass>(&())), &error).await;
                None
            }
        };
        schedule.failures = if wait.is_some() { 0 } else { schedule.failures + 1 };
        schedule.due = Some(Instant::now() + wait.unwrap_or(delay(PERIOD, schedule.failures)));
    }
    let wait = schedule.due.map_or(PERIOD, |due| due.saturating_duration_since(Instant::now()));
    lock(&classes.schedules).insert(name, schedule);
    Ok(Action::requeue(wait))
}

async fn warn(context: &Context, class: &ObjectReference, error: &CloudError) {
    tracing::error!(EC2NodeClass = class.name, %error, "cannot reconcile a node class");
    context.host.publish(class, EventReason::warning(error.reason), error.message.clone()).await;
}

enum Next {
    After(Duration),
    /// A lookup failed, and that has been reported.
    Retry,
    Never,
}

async fn reconcile(classes: &Classes, object: &NodeClass, lookups: &mut Lookups) -> Result<Next, CloudError> {
    let Classes { context, parameters, profiles, .. } = classes;
    // The watch may be behind our own last write.
    let Some(object) = context.class_api().get_opt(&object.name_any()).await.map_err(kube_error)? else {
        return Ok(Next::Never);
    };
    let class = parse_class(&object)?;
    if class.metadata.deletion_timestamp.is_some() {
        return finalize(context, profiles, &class).await;
    }
    let class = ensure_metadata(context, class).await?;
    let dropped = user_data::dropped_keys(&class).join(", ");
    if !dropped.is_empty() {
        let message = format!("spec.userData: nodes do not get these unknown keys; correct or remove them: {dropped}");
        context.host.publish(&class.object_ref(&()), KEYS_DROPPED, message).await;
    }
    let is_well = status::update(context, parameters, profiles, &class, lookups).await?;
    Ok(if is_well { Next::After(PERIOD) } else { Next::Retry })
}

/// Adds the finalizer and the hash. Claims that another controller hashed get ours first, so that none drifts.
async fn ensure_metadata(context: &Context, class: EC2NodeClass) -> Result<EC2NodeClass, CloudError> {
    let hash = class_hash(&class.spec, &context.cluster.ca_bundle);
    let claims = Api::<NodeClaim>::all(context.host.client());
    let mut patches = Vec::new();
    for claim in context.claims_of(&class).await.iter().filter(|claim| claim.annotations().contains_key(CLASS_HASH)) {
        if let Some(annotations) = adopted_hash(claim, &hash) {
            let metadata = json!({"resourceVersion": claim.resource_version(), "annotations": annotations});
            let (claims, name, patch) = (claims.clone(), claim.name_any(), Patch::Merge(json!({"metadata": metadata})));
            patches.push(async move { claims.patch_metadata(&name, &PatchParams::default(), &patch).await.err() });
        }
    }
    let errors: Vec<_> = stream::iter(patches).buffer_unordered(8).collect().await;
    errors.into_iter().flatten().next().map_or(Ok(()), |error| Err(kube_error(error)))?;

    let mut new = class.clone();
    new.annotations_mut().extend([(CLASS_HASH.into(), hash), (CLASS_HASH_VERSION.into(), HASH_VERSION.into())]);
    if !new.finalizers().iter().any(|finalizer| finalizer == FINALIZER) {
        new.finalizers_mut().push(FINALIZER.into());
    }
    if new.metadata == class.metadata {
        return Ok(class);
    }
    parse_class(
        &patch_metadata(context, &class, json!({"annotations": new.annotations(), "finalizers": new.finalizers()}))
            .await?,
    )
}

async fn finalize(context: &Context, profiles: &Profiles, class: &EC2NodeClass) -> Result<Next, CloudError> {
    let (ours, others): (Vec<_>, Vec<_>) = class.finalizers().iter().partition(|finalizer| *finalizer == FINALIZER);
    if ours.is_empty() {
        return Ok(Next::Never);
    }
    let claims = context.claims_of(class).await;
    if let Some(first) = claims.first() {
        let message = format!("waits for {} NodeClaims to go, such as {}", claims.len(), first.name_any());
        context.host.publish(&class.object_ref(&()), WAITING, message).await;
        return Ok(Next::After(CLAIM_POLL));
    }
    profiles::release(context, profiles, class).await?;
    context.templates.release(&context.aws.ec2, &context.settings.cluster_name, &class.name_any()).await?;
    patch_metadata(context, class, json!({"finalizers": others})).await?;
    DELETION_TIME.observe(&[], class.metadata.deletion_timestamp.as_ref().map_or(0.0, gauges::seconds_since));
    tracing::info!(EC2NodeClass = class.name_any(), "deleted a node class");
    Ok(Next::Never)
}

/// Fails if `class` is out of date.
async fn patch_metadata(context: &Context, class: &EC2NodeClass, mut metadata: Value) -> Result<NodeClass, CloudError> {
    metadata["resourceVersion"] = json!(class.resource_version());
    let patch = Patch::Merge(json!({"metadata": metadata}));
    context.class_api().patch(&class.name_any(), &PatchParams::default(), &patch).await.map_err(kube_error)
}
