//! The input as the start of a simulation: whole objects, and the catalogue of each node class.

use std::collections::BTreeMap;

use joiner_flags::PlanningFlags;
use joiner_manifests::Diagnostic;
use joiner_model::Timestamp;
use joiner_sim::Cloud;
use joiner_state::{Kind, Object, ObjectKey, Settings, Source};
use serde_json::{Value, json};

use super::class_drift::drifted_claims;
use super::classes::{Classes, lacks_pools};
use super::findings::{Failure, Findings};
use super::prices::is_for_nodes;
use super::{Input, Loaded, read};
use crate::Options;
use crate::planning::Planning;
use crate::providers::Provider;

pub(crate) struct Start {
    /// The objects before any edit. Node classes and an assumed pool are in the variants.
    pub(crate) objects: BTreeMap<ObjectKey, Value>,
    /// The objects of the files that were laid over a cluster.
    pub(crate) edits: BTreeMap<ObjectKey, Value>,
    /// The NodeClaims that an edit of their class makes drift, with the reason.
    pub(crate) drifted: BTreeMap<ObjectKey, String>,
    pub(crate) edited: Variant,
    /// `None` if there are no edits.
    pub(crate) unedited: Option<Variant>,
    pub(crate) planning: PlanningFlags,
    /// `--now`, or else when the cluster or the snapshot was read. `None` for other files.
    pub(crate) now: Option<Timestamp>,
    /// For objects that name none.
    pub(crate) namespace: String,
}

/// What edits can change besides objects.
pub(crate) struct Variant {
    pub(crate) cloud: Cloud,
    /// Also those that are assumed.
    pub(crate) classes: Vec<Value>,
    pub(crate) assumed_pool: Option<Value>,
}

/// Reads as [`super::load`] does.
pub(crate) fn load_start(options: &Options) -> Result<(Loaded, Start), Failure> {
    let (input, server) = read(Input { whole: Some(BTreeMap::new()), ..Input::default() }, options)?;
    let (mut input, planning) = input.with_flags(options)?;
    let (mut objects, mut edits) = (input.whole.take().unwrap_or_default(), BTreeMap::new());
    for (key, earlier) in std::mem::take(&mut input.edits.earlier_whole) {
        let edit = match earlier {
            Some(earlier) => objects.insert(key.clone(), earlier),
            None => objects.remove(&key),
        };
        edits.extend(edit.map(|edit| (key, edit)));
    }
    let edited = input.variant(input.objects.values(), &input.classes, &planning);
    let unedited = (!input.edits.is_empty()).then(|| {
        let classes = input.edits.earlier_classes.as_ref().unwrap_or(&input.classes);
        input.variant(input.edits.undone(&input.objects), classes, &planning)
    });
    let drifted = drifted_claims(&input.objects, input.edits.earlier_classes.as_ref(), &input.classes);
    let namespace = input.namespace.clone().unwrap_or_else(|| "default".to_owned());

    let loaded = input.resolve(&planning)?;
    let now = planning.now().or(server.as_ref().map(|_| loaded.inputs.now));
    let fail = |error| Failure { errors: vec![error], warnings: loaded.warnings.clone() };
    let (mut edited, mut unedited) = (edited.map_err(fail)?, unedited.transpose().map_err(fail)?);
    for (variant, snapshot) in
        [(&mut edited, &loaded.snapshot)].into_iter().chain(unedited.as_mut().zip(loaded.unedited.as_ref()))
    {
        variant.cloud.pool_catalogs = snapshot.pools.iter().map(|it| (it.name.clone(), it.catalog.clone())).collect();
    }
    let start =
        Start { objects, edits, drifted, edited, unedited, planning: planning.controller_flags(), now, namespace };
    Ok((loaded.read_from(server), start))
}

impl Input {
    fn variant<'a>(
        &self,
        objects: impl Iterator<Item = &'a Object>,
        classes: &Classes,
        planning: &Planning,
    ) -> Result<Variant, Diagnostic> {
        let shapes_catalogs = |kind| matches!(kind, Kind::NodePool | Kind::NodeClaim | Kind::Node | Kind::NodeOverlay);
        let objects = objects.filter(|it| shapes_catalogs(it.key().kind)).map(|it| (it.key(), it.clone()));
        let mut objects = BTreeMap::from_iter(objects);
        let is_pool_assumed = lacks_pools(&objects);
        let source = if self.header.is_whole_cluster { Source::List } else { Source::Files };
        let mut settings = Settings { source, ..planning.settings() };
        // The same findings come from the snapshot.
        let context = classes.clone().resolve(
            &mut objects,
            self.file.as_ref(),
            planning,
            &mut settings,
            &mut Findings::default(),
        )?;

        let refuse = |message: &str| Diagnostic::in_file("", message);
        let Some((first, default)) = context.classes.iter().find(|(class, _)| !is_for_nodes(class)) else {
            let kinds = Vec::from_iter(Provider::all().map(|provider| provider.class_resource().kind)).join(" or ");
            return Err(refuse(&format!("there is no cloud to simulate; give a NodePool a class of kind {kinds}")));
        };
        if let Some(other) = context.classes.keys().find(|other| other.kind != first.kind) {
            let kinds = format!("{} and {}", first.kind, other.kind);
            return Err(refuse(&format!("the NodePools use both {kinds}, and a simulation has one cloud; keep one")));
        }
        let provider = Provider::with_class(|class| class.kind == first.kind).unwrap_or_default();
        let resource = provider.class_resource();

        let mut known = BTreeMap::new();
        for (reference, _) in context.classes.iter().filter(|(_, class)| class.unusable.is_none()) {
            known.insert(Some(reference.name.as_str()), json!({"metadata": {"name": reference.name}, "spec": {}}));
        }
        let given = classes.iter().filter(|(owner, _)| *owner == provider);
        known.extend(given.map(|(_, class)| (class["metadata"]["name"].as_str(), class.clone())));
        for class in known.values_mut().filter_map(Value::as_object_mut) {
            class.insert("apiVersion".to_owned(), resource.api_version.as_str().into());
            class.insert("kind".to_owned(), resource.kind.as_str().into());
        }

        let pool = objects.iter().find(|(key, _)| is_pool_assumed && key.kind == Kind::NodePool);
        let mut assumed_pool = pool.and_then(|(_, pool)| pool.export().ok());
        // It forbids disruption for the sake of nodes that exist. Without any, it can have a pool's defaults.
        if !objects.keys().any(|key| key.kind == Kind::NodeClaim)
            && let Some(spec) = assumed_pool.as_mut().and_then(|pool| pool["spec"].as_object_mut())
        {
            spec.remove("disruption");
        }
        let cloud = Cloud {
            class: resource,
            catalogs: context.classes.iter().map(|(it, class)| (it.name.clone(), class.catalog.clone())).collect(),
            default_catalog: default.catalog.clone(),
            pool_catalogs: BTreeMap::new(),
            repair_policies: settings.repair_policies,
        };
        Ok(Variant { cloud, classes: known.into_values().collect(), assumed_pool })
    }
}
