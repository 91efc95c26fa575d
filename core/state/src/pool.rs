//! NodePools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::{self as crds, ConditionStatus, Conditioned, NodeClassRef, NodePool, condition};
use joiner_model::{
    Allowance, Budget, Catalog, ConsolidationPolicy, DisruptionPolicy, DisruptionReason, Pool, Text, Timestamp, Window,
    keys,
};

use crate::annotations::{MARGIN, OF_POOLS};
use crate::controls::{Controls, parse_share};
use crate::convert::{self, annotation, span};
use crate::devices::AnnotatedDevices;
use crate::report::Fault;
use crate::{Context, Remark, Settings, selectors};

/// Replaces a budget that cannot be parsed: when unsure, disrupt nothing.
const ZERO_BUDGET: Budget = Budget { nodes: Allowance::Count(0), reasons: None, window: None };

#[derive(Debug)]
pub(crate) struct PoolEntry {
    pub(crate) object: Arc<NodePool>,
    /// The pool as the object alone describes it, without a catalogue or node features.
    pub(crate) own: Pool,
    /// `None` if its annotation cannot be read.
    pub(crate) devices: Option<AnnotatedDevices>,
    pub(crate) remarks: Vec<Remark>,
    built: Option<Arc<Pool>>,
}

impl PoolEntry {
    pub(crate) fn new(name: &Text, mut object: NodePool, settings: &Settings) -> Self {
        object.metadata.managed_fields = None;
        // A manifest has no hash until the controller has seen it.
        let template = &object.spec.template;
        if settings.source.has_manifests()
            && annotation(&object.metadata, keys::POOL_HASH).is_none()
            && template.hash_is_reproducible()
        {
            let hash = [(keys::POOL_HASH, template.hash()), (keys::POOL_HASH_VERSION, crds::HASH_VERSION.into())];
            object.metadata.annotations.get_or_insert_default().extend(hash.map(|(key, value)| (key.into(), value)));
        }
        let mut remarks = Vec::new();
        let own = read(name, &object, settings, &mut remarks);
        remarks.extend(unknown_annotations(&object));
        let devices =
            annotation(&object.metadata, keys::DEVICES).map_or(Ok(AnnotatedDevices::default()), AnnotatedDevices::read);
        let devices = devices.map_err(|fault| remarks.push(fault.into())).ok();
        Self { object: Arc::new(object), own, devices, remarks, built: None }
    }

    pub(crate) fn class(&self) -> &NodeClassRef {
        &self.object.spec.template.spec.node_class_ref
    }

    /// Whether drift and overlays come out the same for both.
    pub(crate) fn has_template_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.object, &other.object);
        own.spec.template == other.spec.template && own.metadata.annotations == other.metadata.annotations
    }

    pub(crate) fn build(
        &mut self,
        catalog: Arc<Catalog>,
        features: Option<&BTreeSet<Text>>,
        context: &Context,
    ) -> Arc<Pool> {
        let class = self.class();
        let class_problem = match context.classes.get(class) {
            Some(class) => class.unusable.clone(),
            None => Some(format!("refers to {} {}, which does not exist", class.kind, class.name).into()),
        };
        let unusable = self.own.unusable.clone().or(class_problem).or_else(|| unready(&self.object));
        let is_current = |built: &Arc<Pool>| {
            built.unusable == unusable && Arc::ptr_eq(&built.catalog, &catalog) && built.features.as_ref() == features
        };
        let built = self.built.take().filter(is_current);
        let built = built
            .unwrap_or_else(|| Arc::new(Pool { unusable, catalog, features: features.cloned(), ..self.own.clone() }));
        self.built.insert(built).clone()
    }
}

/// A misspelt control would otherwise leave the pool unguarded, with no sign of it.
fn unknown_annotations(pool: &NodePool) -> impl Iterator<Item = Remark> {
    let all = pool.metadata.annotations.iter().flat_map(BTreeMap::keys);
    all.filter(|key| key.starts_with("joiner.sh/") && !OF_POOLS.contains(&key.as_str())).map(|key| Remark::Invalid {
        field: "metadata.annotations".into(),
        problem: format!("has {key}, which means nothing on a pool; use one of {}", OF_POOLS.join(", ")).into(),
    })
}

/// A pool with no `Ready` condition, such as a manifest, is taken to be ready.
fn unready(pool: &NodePool) -> Option<Text> {
    let ready = pool.condition(condition::READY).filter(|ready| ready.status != ConditionStatus::True)?;
    let cause = if ready.message.is_empty() { &ready.reason } else { &ready.message };
    Some(format!("is not ready ({cause})").into())
}

fn read(name: &Text, object: &NodePool, settings: &Settings, remarks: &mut Vec<Remark>) -> Pool {
    let (spec, template) = (&object.spec, &object.spec.template.spec);
    let class = &template.node_class_ref;
    let mut labels = convert::labels(spec.template.labels());
    labels.insert(keys::of_class(&class.group, &class.kind).into(), class.name.as_str().into());
    let mut min_values = BTreeMap::new();
    for (key, needed) in template.requirements.iter().filter_map(|entry| Some((&entry.key, entry.min_values?))) {
        let most: &mut u32 = min_values.entry(keys::modern(key).into()).or_default();
        *most = needed.max(*most);
    }
    let limits = convert::amounts("spec.limits", spec.limits.as_ref());
    let violation = settings.validate(object).into_iter().next();
    let fault = violation.map(|it| Fault::new(&it.path, it.message)).or(limits.clone().err());
    remarks.extend(fault.clone().map(Remark::from));
    let controls = Controls::of(object);
    let unregistered = object.condition(condition::NODE_REGISTRATION_HEALTHY);
    let unregistered = unregistered
        .filter(|it| it.status == ConditionStatus::False && it.observed_generation == object.metadata.generation);
    let mut pool = Pool {
        max_spot: controls.max_spot,
        registration_failure: unregistered.map(|it| (it.message.as_str().into(), it.last_transition_time.0)),
        name: name.clone(),
        weight: spec.weight.and_then(|weight| weight.try_into().ok()).unwrap_or(0),
        unusable: fault.map(|Fault { field, problem }| format!("has a mistake: {field} {problem}").into()),
        labels,
        requirements: selectors::requirements(&template.requirements).unwrap_or_default(),
        min_values,
        taints: convert::taints(template.taints.iter().flatten()),
        startup_taints: convert::taints(template.startup_taints.iter().flatten()),
        limits: limits.unwrap_or_default(),
        replicas: spec.replicas.map(|replicas| replicas.max(0).try_into().unwrap_or(u32::MAX)),
        disruption: disruption(object, &controls, remarks),
        ..Pool::default()
    };
    if !settings.gates.static_capacity && pool.replicas.take().is_some() {
        remarks.push(Remark::GateOff { gate: "StaticCapacity" });
        pool.unusable = Some("has replicas, which need the feature gate StaticCapacity".into());
        // Leave its nodes alone: they must not be consolidated as if the pool were dynamic.
        (pool.disruption.consolidate_after, pool.disruption.budgets) = (None, vec![ZERO_BUDGET]);
    }
    if object.metadata.deletion_timestamp.is_some() {
        pool.unusable = Some("is being deleted".into());
    }
    pool
}

fn disruption(object: &NodePool, controls: &Controls, remarks: &mut Vec<Remark>) -> DisruptionPolicy {
    let margin = annotation(&object.metadata, MARGIN).map(margin).transpose();
    remarks.extend(margin.clone().err().map(Remark::from));
    let mut budgets = Vec::new();
    for (index, entry) in object.spec.budgets().iter().enumerate() {
        let field = format!("spec.disruption.budgets[{index}]");
        let budget = budget(entry, controls).unwrap_or_else(|problem| {
            remarks.push(Fault::new(&field, problem).into());
            ZERO_BUDGET
        });
        // The pool still launches, as it does under Karpenter. The planner disrupts none of its nodes.
        let problem = budget.window.as_ref().and_then(|window| window.opening(Timestamp::UNIX_EPOCH).err());
        remarks.extend(problem.map(|problem| Fault::new(&format!("{field}.schedule"), problem).into()));
        budgets.push(budget);
    }
    budgets.extend((!controls.violations.is_empty()).then_some(ZERO_BUDGET));
    DisruptionPolicy {
        consolidation: match object.spec.consolidation_policy() {
            crds::ConsolidationPolicy::WhenEmpty => ConsolidationPolicy::WhenEmpty,
            crds::ConsolidationPolicy::WhenEmptyOrUnderutilized => ConsolidationPolicy::WhenEmptyOrUnderutilized,
            crds::ConsolidationPolicy::Balanced => ConsolidationPolicy::Balanced,
        },
        consolidate_after: object.spec.consolidate_after().ok().flatten().map(span),
        budgets,
        margin: margin.ok().flatten(),
        canary: controls.canary,
        resumed: controls.resumed,
    }
}

fn margin(text: &str) -> Result<f64, Fault> {
    let problem = || format!("{text:?} is ignored; write a percentage from 0% to 100%");
    parse_share(text).ok_or_else(|| Fault::new(&format!("the annotation {MARGIN}"), problem()))
}

fn budget(entry: &crds::Budget, controls: &Controls) -> Result<Budget, String> {
    let nodes = match entry.nodes.strip_suffix('%') {
        Some(percent) => percent.parse().map(Allowance::Percent),
        None => entry.nodes.parse::<u64>().map(|count| Allowance::Count(count.try_into().unwrap_or(u32::MAX))),
    };
    let reason = |reason: &crds::DisruptionReason| match reason {
        crds::DisruptionReason::Empty => DisruptionReason::Empty,
        crds::DisruptionReason::Drifted => DisruptionReason::Drifted,
        crds::DisruptionReason::Underutilized => DisruptionReason::Underutilized,
    };
    Ok(Budget {
        nodes: nodes.map_err(|_| format!("nodes is {:?}; write a number or a percentage", entry.nodes))?,
        reasons: entry.reasons.as_ref().map(|reasons| reasons.iter().map(reason).collect()),
        window: match (&entry.schedule, &entry.duration) {
            (None, None) => None,
            (Some(schedule), Some(duration)) => {
                let duration = crds::duration::parse(duration).map_err(|error| error.to_string())?;
                Some(Window {
                    schedule: schedule.as_str().into(),
                    duration: span(duration),
                    time_zone: controls.time_zone.clone(),
                })
            }
            _ => return Err("schedule and duration go together; set both or neither".into()),
        },
    })
}
