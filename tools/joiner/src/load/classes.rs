//! Gives each pool the catalogue of its node class, and assumes a pool when there is none.

use std::collections::{BTreeMap, BTreeSet};

use joiner_aws_model::keys::{CATEGORY, GENERATION};
use joiner_aws_model::{asks_for_dedicated, overlay_prices};
use joiner_crds::{EC2NodeClass, KWOKNodeClass, NodeClassRef};
use joiner_manifests::Diagnostic;
use joiner_model::{RepairPolicy, keys};
use joiner_state::{Class, Context, Key, Kind, Object, Settings, Source};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::catalogs::{Catalogs, Types};
use super::findings::{Findings, Place};

/// The clouds whose node classes are Joiner's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Provider {
    Aws,
    Kwok,
}

impl Provider {
    pub(super) const ALL: [Self; 2] = [Self::Aws, Self::Kwok];

    /// Of its node class.
    pub(super) fn api_resource(self) -> ApiResource {
        match self {
            Self::Aws => ApiResource::erase::<EC2NodeClass>(&()),
            Self::Kwok => ApiResource::erase::<KWOKNodeClass>(&()),
        }
    }

    pub(super) fn of_class(api_version: &str, kind: &str) -> Option<Self> {
        Self::find(|class| class.api_version == api_version && class.kind == kind)
    }

    fn of_reference(class: &NodeClassRef) -> Option<Self> {
        Self::find(|ours| ours.group == class.group && ours.kind == class.kind)
    }

    /// Whether the object is a pool or a claim of this provider's.
    pub(super) fn serves(self, object: &Object) -> bool {
        class_of(object).and_then(Self::of_reference) == Some(self)
    }

    fn find(test: impl Fn(&ApiResource) -> bool) -> Option<Self> {
        Self::ALL.into_iter().find(|provider| test(&provider.api_resource()))
    }

    fn repair_policies(self) -> Vec<RepairPolicy> {
        match self {
            Self::Aws => joiner_aws_model::repair_policies(),
            Self::Kwok => joiner_kwok_model::repair_policies(),
        }
    }
}

/// The node classes of the input, by provider and name.
#[derive(Clone, Default)]
pub(super) struct Classes(BTreeMap<(Provider, String), (Value, Place)>);

impl Classes {
    pub(super) fn insert(&mut self, provider: Provider, name: String, class: Value, place: Place) {
        self.0.insert((provider, name), (class, place));
    }

    pub(super) fn get(&self, provider: Provider, name: &str) -> Option<&Value> {
        self.0.get(&(provider, name.to_owned())).map(|(class, _)| class)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Provider, &Value)> {
        self.0.iter().map(|((provider, _), (class, _))| (*provider, class))
    }

    /// Finds the catalogue of each class that `objects` refer to, and fills in the providers' part of `settings`.
    pub(super) fn resolve(
        &self,
        objects: &mut BTreeMap<Key, Object>,
        types: &Types,
        zones: &BTreeSet<String>,
        settings: &mut Settings,
        findings: &mut Findings,
    ) -> Result<Context, Diagnostic> {
        let overlays = objects.values().filter_map(|object| match object {
            Object::NodeOverlay(overlay) if settings.gates.node_overlay => Some(&**overlay),
            _ => None,
        });
        let (mut catalogs, file) = (Catalogs::new(types, zones, overlay_prices(overlays)), types.listed());
        let is_assumed = lacks_pools(objects);
        if is_assumed {
            let pool = self.assumed_pool(file.is_some(), findings)?;
            objects.insert(pool.key(), pool);
        }

        let (mut context, mut providers) = (Context::default(), BTreeSet::new());
        for reference in objects.values().filter_map(class_of) {
            if context.classes.contains_key(reference) {
                continue;
            }
            let Some(provider) = Provider::of_reference(reference) else {
                continue;
            };
            let NodeClassRef { kind, name, .. } = reference;
            let class = self.0.get(&(provider, name.clone()));
            let mut unusable = class
                .filter(|(class, _)| is_unready(class))
                .map(|_| format!("refers to {kind} {name}, which is not ready").into());
            if class.is_none() && !is_assumed {
                if settings.source != Source::Files {
                    unusable = Some(format!("refers to {kind} {name}, which does not exist").into());
                } else if file.is_none() && provider == Provider::Aws {
                    findings.notes.push(format!("{kind} {name} is not in the input, so default settings are assumed."));
                }
            }
            let is_dedicated = |object: &Object| {
                class_of(object) == Some(reference)
                    && matches!(object, Object::NodePool(pool) if asks_for_dedicated(pool))
            };
            let catalog = match provider {
                Provider::Aws => catalogs.ec2(class, objects.values().any(is_dedicated), findings),
                Provider::Kwok => catalogs.kwok(),
            };
            context.classes.insert(reference.clone(), Class { catalog, unusable });
            providers.insert(provider);
        }

        let kinds = Provider::ALL.map(Provider::api_resource);
        settings.class_kinds = kinds.map(|class| (class.group.into(), class.kind.into())).into();
        // The types of a file in KWOK's format carry its labels, whichever class the pool names.
        let labelling = if file.is_some() { &BTreeSet::from([Provider::Kwok]) } else { &providers };
        settings.label_domains = labelling.iter().map(|provider| provider.api_resource().group.into()).collect();
        settings.well_known = catalogs.keys();
        settings.repair_policies = providers.first().map(|provider| provider.repair_policies()).unwrap_or_default();
        Ok(context)
    }

    fn assumed_pool(&self, has_file: bool, findings: &mut Findings) -> Result<Object, Diagnostic> {
        let fallback = (if has_file { Provider::Kwok } else { Provider::Aws }, "default".to_owned());
        let (provider, name) = self.0.keys().next().unwrap_or(&fallback);
        let mut requirements = vec![(keys::OS, "In", vec!["linux"])];
        if !has_file {
            requirements
                .extend([(keys::ARCH, "In", vec!["amd64"]), (keys::CAPACITY_TYPE, "In", vec![keys::ON_DEMAND])]);
        }
        if !has_file && *provider == Provider::Aws {
            requirements.push((CATEGORY, "In", vec!["c", "m", "r", "g", "p"]));
            requirements.push((GENERATION, "Gt", vec!["3"]));
        }
        let terms: Vec<_> = requirements
            .iter()
            .map(|(key, operator, values)| format!("{key} {operator} {}", values.join(",")))
            .collect();
        findings.notes.push(format!("There is no NodePool, so one named default is assumed: {}.", terms.join("; ")));

        let requirements = requirements
            .iter()
            .map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": values}));
        let class = provider.api_resource();
        let pool = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "default"},
            "spec": {
                "template": {"spec": {
                    "nodeClassRef": {"group": class.group, "kind": class.kind, "name": name},
                    "requirements": requirements.collect::<Vec<_>>(),
                }},
                // A dump's nodes may belong to a real pool of this name, whose rules are not known.
                "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]},
            },
        });
        Object::decode(Kind::NodePool, pool).map_err(|error| Diagnostic::in_file("", error.to_string()))
    }
}

fn class_of(object: &Object) -> Option<&NodeClassRef> {
    match object {
        Object::NodePool(pool) => Some(&pool.spec.template.spec.node_class_ref),
        Object::NodeClaim(claim) => Some(&claim.spec.node_class_ref),
        _ => None,
    }
}

fn is_unready(class: &Value) -> bool {
    let conditions = class["status"]["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["type"] == "Ready").any(|ready| ready["status"] != "True")
}

pub(super) fn lacks_pools(objects: &BTreeMap<Key, Object>) -> bool {
    !objects.keys().any(|key| key.kind == Kind::NodePool)
}
