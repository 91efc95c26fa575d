//! Gives each pool the catalogue of its node class, and assumes a pool when there is none.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use joiner_crds::{NodeClassRef, NodePool};
use joiner_manifests::Diagnostic;
use joiner_model::keys;
use joiner_offline::{BuiltCatalog, ClassUse, InstanceTypes};
use joiner_state::{Class, Context, Kind, Object, ObjectKey, Settings, Source};
use serde_json::{Value, json};

use super::catalog_file::CatalogFile;
use super::findings::{Findings, Location};
use super::prices::{Prices, nodes_of};
use crate::planning::Planning;
use crate::providers::Provider;

/// The node classes of the input, by provider and name.
#[derive(Clone, Default)]
pub(super) struct Classes(BTreeMap<(Provider, String), (Value, Location)>);

impl Classes {
    pub(super) fn insert(&mut self, provider: Provider, name: String, class: Value, location: Location) {
        self.0.insert((provider, name), (class, location));
    }

    pub(super) fn get(&self, provider: Provider, name: &str) -> Option<&Value> {
        self.0.get(&(provider, name.to_owned())).map(|(class, _)| class)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Provider, &Value)> {
        self.0.iter().map(|((provider, _), (class, _))| (*provider, class))
    }

    /// Finds the catalogue of each class that `objects` refer to, and fills in the providers' part of `settings`.
    pub(super) fn resolve(
        mut self,
        objects: &mut BTreeMap<ObjectKey, Object>,
        file: Option<&CatalogFile>,
        planning: &Planning,
        settings: &mut Settings,
        findings: &mut Findings,
    ) -> Result<Context, Diagnostic> {
        let (nodes, fixed_file) = (nodes_of(objects), file.filter(|file| file.is_fixed()));
        let is_assumed = lacks_pools(objects);
        if is_assumed {
            // A cluster of node groups has no class to say which zones it is in, but its nodes do.
            if self.0.is_empty()
                && fixed_file.is_none()
                && let Some((provider, class)) = Provider::all().find_map(|it| Some((it, it.class_for_nodes(&nodes)?)))
            {
                let object = format!("the assumed {}", provider.class_resource().kind);
                self.insert(provider, "default".to_owned(), class, Location { origin: None, object });
            }
            let pool = self.assumed_pool(file, findings)?;
            objects.insert(pool.key(), pool);
        }
        let overlays = Vec::from_iter(objects.values().filter_map(|object| match object {
            Object::NodeOverlay(overlay) if settings.gates.node_overlay => Some(&**overlay),
            _ => None,
        }));

        let prices = Prices { file, planning, nodes: &nodes, overlays: &overlays };
        let mut context = Context::default();
        let mut providers = Vec::new();
        for provider in Provider::all() {
            let references = references_to(provider, objects);
            if references.is_empty() {
                continue;
            }
            let find = |reference: &NodeClassRef| self.0.get(&(provider, reference.name.clone()));
            let types = prices.types(provider);
            let used = |it| ClassUse { class: find(it).map(|(class, _)| class), pools: pools_of(it, objects) };
            let catalogs =
                prices.of_classes(&types, &Vec::from_iter(references.iter().copied().map(used)), findings)?;
            for (reference, BuiltCatalog { catalog, warnings, unpriced }) in references.into_iter().zip(catalogs) {
                let (NodeClassRef { kind, name, .. }, mut fault) = (reference, None);
                match find(reference) {
                    Some((class, location)) => {
                        warnings.into_iter().for_each(|found| findings.warn(location, &found.path, found.message));
                        fault = is_unready(class).then_some("is not ready");
                    }
                    None if is_assumed => {}
                    None if settings.source != Source::Files => fault = Some("does not exist"),
                    None if matches!(types, InstanceTypes::Fixed(_)) => {}
                    None => findings
                        .notes
                        .push(format!("{kind} {name} is not in the input, so default settings are assumed.")),
                }
                if let Some(why) = &unpriced {
                    let location = Location { origin: None, object: format!("{kind} {name}") };
                    // With nodes, there is more to report than costs.
                    if nodes.is_empty() {
                        return Err(location.diagnose("", why));
                    }
                    findings.warn(&location, "", why);
                    fault = Some("has no known prices");
                }
                let unusable = fault.map(|fault| format!("refers to {kind} {name}, which {fault}").into());
                context.classes.insert(reference.clone(), Class { catalog, unusable });
            }
            providers.push(provider);
        }
        prices.cover_nodes(&mut context, findings)?;

        let kinds = Provider::all().map(|provider| provider.class_resource());
        settings.class_kinds = kinds.map(|class| (class.group.into(), class.kind.into())).collect();
        settings.repair_policies = providers.first().map(|provider| provider.repair_policies()).unwrap_or_default();
        let mut catalogs = Vec::from_iter(context.classes.values().map(|class| &class.catalog));
        // A file's fixed types carry its own provider's labels, whichever class a pool names.
        if let Some(CatalogFile { provider, types: InstanceTypes::Fixed(catalog), .. }) = file {
            (providers, catalogs) = (vec![*provider], vec![catalog]);
        }
        settings.label_domains = providers.iter().map(|provider| provider.class_resource().group.into()).collect();
        settings.well_known = catalogs.iter().flat_map(|catalog| catalog.provided_keys()).cloned().collect();
        Ok(context)
    }

    fn assumed_pool(&self, file: Option<&CatalogFile>, findings: &mut Findings) -> Result<Object, Diagnostic> {
        let fallback = (file.map(|file| file.provider).unwrap_or_default(), "default".to_owned());
        let (provider, name) = self.0.keys().next().unwrap_or(&fallback);
        let mut requirements = vec![(keys::OS, "In", vec!["linux"])];
        if !file.is_some_and(CatalogFile::is_fixed) {
            requirements
                .extend([(keys::ARCH, "In", vec!["amd64"]), (keys::CAPACITY_TYPE, "In", vec![keys::ON_DEMAND])]);
            requirements.extend(provider.default_requirements());
        }
        let terms: Vec<_> = requirements
            .iter()
            .map(|(key, operator, values)| format!("{key} {operator} {}", values.join(",")))
            .collect();
        findings.notes.push(format!("There is no NodePool, so one named default is assumed: {}.", terms.join("; ")));

        let requirements = requirements
            .iter()
            .map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": values}));
        let class = provider.class_resource();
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

/// The provider's classes that pools and NodeClaims refer to.
pub(super) fn references_to(provider: Provider, objects: &BTreeMap<ObjectKey, Object>) -> IndexSet<&NodeClassRef> {
    let references = objects.values().filter_map(|object| match object {
        Object::NodePool(pool) => Some(&pool.spec.template.spec.node_class_ref),
        Object::NodeClaim(claim) => Some(&claim.spec.node_class_ref),
        _ => None,
    });
    let class = provider.class_resource();
    references.filter(|it| it.group == class.group && it.kind == class.kind).collect()
}

fn pools_of<'a>(class: &NodeClassRef, objects: &'a BTreeMap<ObjectKey, Object>) -> Vec<&'a NodePool> {
    let pools = objects.values().filter_map(|object| match object {
        Object::NodePool(pool) if pool.spec.template.spec.node_class_ref == *class => Some(&**pool),
        _ => None,
    });
    pools.collect()
}

fn is_unready(class: &Value) -> bool {
    let conditions = class["status"]["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["type"] == "Ready").any(|ready| ready["status"] != "True")
}

pub(super) fn lacks_pools(objects: &BTreeMap<ObjectKey, Object>) -> bool {
    !objects.keys().any(|key| key.kind == Kind::NodePool)
}
