//! Where instance types come from, and the catalogue that each node class makes of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use joiner_aws_model::{Market, NodeClass, Situation, catalog_file};
use joiner_crds::EC2NodeClass;
use joiner_manifests::Diagnostic;
use joiner_model::{Catalog, Text};
use serde_json::{Value, json};

use super::classes::Provider;
use super::findings::{Findings, Place};
use super::snapshot;

#[derive(Clone, Default)]
pub(super) enum Types {
    #[default]
    BuiltIn,
    /// A file in KWOK's format. Every class gets its types as they are.
    Listed(Arc<Catalog>),
    /// An account's export, in place of the built-in EC2 types. A snapshot keeps its text.
    Account { market: Arc<Market>, text: Arc<str> },
}

impl Types {
    /// Reads the file of `--instance-types-file-path`, once, since it may be a pipe.
    pub(super) fn read(path: &Path) -> Result<Self, Diagnostic> {
        let text = joiner_manifests::text_of(path)?;
        if catalog_file::is_one(&text) {
            return Self::account(&text).map_err(|fault| Diagnostic::in_file(path.to_string_lossy(), fault));
        }
        let listed = joiner_kwok_model::parse_catalog(path, text.as_bytes());
        listed
            .map(|catalog| Self::Listed(Arc::new(catalog)))
            .map_err(|error| Diagnostic::in_file("", error.to_string()))
    }

    pub(super) fn account(text: &str) -> Result<Self, String> {
        Ok(Self::Account { market: Arc::new(catalog_file::read(text)?), text: text.into() })
    }

    pub(super) fn listed(&self) -> Option<&Arc<Catalog>> {
        match self {
            Self::Listed(catalog) => Some(catalog),
            _ => None,
        }
    }
}

/// Equal classes share a catalogue, which the planner then indexes once.
pub(super) struct Catalogs<'a> {
    types: &'a Types,
    /// Those of the cluster's EC2 nodes.
    zones: &'a BTreeSet<String>,
    overlay_prices: BTreeMap<String, f64>,
    kwok: Option<Arc<Catalog>>,
    /// By class, and by whether it offers dedicated tenancy.
    ec2: HashMap<(NodeClass, bool), Arc<Catalog>>,
}

impl<'a> Catalogs<'a> {
    pub(super) fn new(types: &'a Types, zones: &'a BTreeSet<String>, overlay_prices: BTreeMap<String, f64>) -> Self {
        Self { types, zones, overlay_prices, kwok: types.listed().cloned(), ec2: HashMap::new() }
    }

    pub(super) fn kwok(&mut self) -> Arc<Catalog> {
        self.kwok.get_or_insert_with(|| Arc::new(joiner_kwok_model::default_catalog())).clone()
    }

    pub(super) fn ec2(
        &mut self,
        class: Option<&(Value, Place)>,
        dedicated: bool,
        findings: &mut Findings,
    ) -> Arc<Catalog> {
        let market = match self.types {
            Types::BuiltIn => Market::builtin(),
            Types::Listed(catalog) => return catalog.clone(),
            Types::Account { market, .. } => market,
        };
        // In the market's own zones, the nodes of another region would have no price.
        let is_elsewhere = self.zones.iter().any(|zone| !zone.starts_with(&market.name));
        let has_subnets = class.is_some_and(|(class, _)| class["status"]["subnets"].get(0).is_some());
        let placed = (is_elsewhere && !has_subnets).then(|| placed_in(class, self.zones));
        let class = placed.as_ref().or(class);
        let class = class.map(|(class, place)| read_class(class, place, findings)).unwrap_or_default();
        let build = |(class, _): &(NodeClass, bool)| {
            let overlay_prices = self.overlay_prices.clone();
            Arc::new(market.estimate(class, &Situation { dedicated, overlay_prices, ..Situation::default() }))
        };
        self.ec2.entry((class, dedicated)).or_insert_with_key(build).clone()
    }

    /// The labels that the cloud sets, in any catalogue so far.
    pub(super) fn keys(&self) -> BTreeSet<Text> {
        self.kwok.iter().chain(self.ec2.values()).flat_map(|catalog| catalog.provided_keys()).cloned().collect()
    }
}

/// The class, or one with default settings, with a subnet in each of the zones.
pub(super) fn placed_in(class: Option<&(Value, Place)>, zones: &BTreeSet<String>) -> (Value, Place) {
    let (mut class, place) = class.cloned().unwrap_or_else(|| {
        let class = snapshot::cut_down(Provider::Aws, &json!({"metadata": {}, "spec": {"amiFamily": "AL2023"}}));
        (class, Place { origin: None, object: "the assumed EC2NodeClass".to_owned() })
    });
    if !class["status"].is_object() {
        class["status"] = json!({});
    }
    class["status"]["subnets"] = zones.iter().map(|zone| json!({"id": zone, "zone": zone})).collect();
    (class, place)
}

/// Admission does not look at a status, and a cluster may have a newer CRD, so this can still fail.
fn read_class(class: &Value, place: &Place, findings: &mut Findings) -> NodeClass {
    let mut class = class.clone();
    // They shape no catalogue, and people write them without their times.
    class.get_mut("status").and_then(Value::as_object_mut).and_then(|status| status.remove("conditions"));
    match serde_path_to_error::deserialize::<_, EC2NodeClass>(class) {
        Ok(class) => {
            let (settings, violations) = NodeClass::read(&class);
            for found in violations {
                let message =
                    format!("{} (the plan goes on, but the controller would not use the class)", found.message);
                findings.warn(place, &found.path, message);
            }
            settings
        }
        Err(error) => {
            let field = error.path().to_string();
            findings.warn(
                place,
                field.trim_matches('.'),
                format!("{}, so default settings are assumed; correct it", error.inner()),
            );
            NodeClass::default()
        }
    }
}
