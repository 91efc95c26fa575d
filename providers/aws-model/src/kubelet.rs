//! Reads and checks `spec.kubelet`, which the CRD does not validate.

use std::{collections::BTreeMap, net::IpAddr, ops::RangeInclusive};

use joiner_crds::{EC2NodeClassSpec, Violation, duration, ec2::AmiFamily};
use joiner_model::{Quantity, keys};
use serde::Serialize;
use serde_json::{Map, Value};

const RESOURCES: [&str; 4] = [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE, "pid"];
const SIGNALS: [&str; 8] = [
    "memory.available",
    "pid.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
];
const COUNT: RangeInclusive<i64> = 0..=i32::MAX as i64;

/// Values as they were written, by resource or by eviction signal.
pub(crate) type Table = BTreeMap<String, String>;

/// Serializes as part of a KubeletConfiguration. The text in its tables is checked, so it has no quote, comma or space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Kubelet {
    #[serde(rename = "clusterDNS", skip_serializing_if = "Vec::is_empty")]
    pub cluster_dns: Vec<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pods: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_per_core: Option<i64>,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub kube_reserved: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub system_reserved: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub eviction_hard: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub eviction_soft: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub eviction_soft_grace_period: Table,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_max_pod_grace_period: Option<i64>,
    #[serde(rename = "imageGCHighThresholdPercent", skip_serializing_if = "Option::is_none")]
    pub image_gc_high: Option<i64>,
    #[serde(rename = "imageGCLowThresholdPercent", skip_serializing_if = "Option::is_none")]
    pub image_gc_low: Option<i64>,
    #[serde(rename = "cpuCFSQuota", skip_serializing_if = "Option::is_none")]
    pub cpu_cfs_quota: Option<bool>,
    /// Other fields, passed to the kubelet unchecked. Only AL2023 can take them.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

impl Kubelet {
    /// A value that cannot be used counts as unset.
    pub(crate) fn read(spec: &EC2NodeClassSpec) -> (Self, Vec<Violation>) {
        let mut fields = spec.kubelet.clone().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        let mut reader = Reader { fields, asked: Vec::new(), found: Vec::new() };
        let is_amount = |text: &str| amount(text, keys::MEMORY).is_some();
        let is_threshold = |text: &str| threshold(text, 0).is_some();
        let is_duration = |text: &str| duration::parse(text).is_ok();
        let (amounts, thresholds) =
            ("a quantity, such as 100m or 1Gi", "a quantity or a percentage, such as 500Mi or 5%");
        let kubelet = Self {
            cluster_dns: reader.take("clusterDNS", "a list of IP addresses", addresses).unwrap_or_default(),
            max_pods: reader.number("maxPods", COUNT),
            pods_per_core: reader.number("podsPerCore", COUNT),
            kube_reserved: reader.table("kubeReserved", &RESOURCES, amounts, is_amount),
            system_reserved: reader.table("systemReserved", &RESOURCES, amounts, is_amount),
            eviction_hard: reader.table("evictionHard", &SIGNALS, thresholds, is_threshold),
            eviction_soft: reader.table("evictionSoft", &SIGNALS, thresholds, is_threshold),
            eviction_soft_grace_period: reader.table(
                "evictionSoftGracePeriod",
                &SIGNALS,
                "a duration, such as 1m30s",
                is_duration,
            ),
            eviction_max_pod_grace_period: reader.number("evictionMaxPodGracePeriod", i32::MIN.into()..=*COUNT.end()),
            image_gc_high: reader.number("imageGCHighThresholdPercent", 0..=100),
            image_gc_low: reader.number("imageGCLowThresholdPercent", 0..=100),
            cpu_cfs_quota: reader.take("cpuCFSQuota", "true or false", Value::as_bool),
            others: reader.others(spec.family()),
        };
        // The kubelet would not start with either of these.
        if !kubelet.eviction_soft.keys().eq(kubelet.eviction_soft_grace_period.keys()) {
            reader.report("evictionSoft", "names other signals than evictionSoftGracePeriod; give each signal in both");
        }
        if kubelet.image_gc_high.zip(kubelet.image_gc_low).is_some_and(|(high, low)| high <= low) {
            reader.report("imageGCHighThresholdPercent", "must be above imageGCLowThresholdPercent; raise it");
        }
        (kubelet, reader.found)
    }
}

/// A quantity of 0 or more, in the scheduler's unit for `resource`.
pub(crate) fn amount(text: &str, resource: &str) -> Option<i64> {
    text.parse::<Quantity>()
        .ok()
        .filter(|quantity| !quantity.is_negative())
        .map(|quantity| quantity.amount_of(resource))
}

/// The bytes that an eviction threshold keeps free, out of `total`.
pub(crate) fn threshold(text: &str, total: i64) -> Option<i64> {
    let Some(percent) = text.strip_suffix('%') else { return amount(text, keys::MEMORY) };
    let percent = percent.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
    // To the kubelet, 100% switches the threshold off.
    let millionths = (percent * 1e4).round() as i128 % 1_000_000;
    Some(((i128::from(total) * millionths + 999_999) / 1_000_000) as i64)
}

fn addresses(list: &Value) -> Option<Vec<IpAddr>> {
    list.as_array()?.iter().map(|address| address.as_str()?.parse().ok()).collect()
}

struct Reader {
    /// Those not yet taken.
    fields: Map<String, Value>,
    asked: Vec<&'static str>,
    found: Vec<Violation>,
}

impl Reader {
    fn report(&mut self, field: &str, message: impl Into<String>) {
        self.found.push(Violation { path: format!("spec.kubelet.{field}"), message: message.into() });
    }

    fn take<T>(&mut self, field: &'static str, form: &str, parse: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        self.asked.push(field);
        let parsed = parse(&self.fields.remove(field)?);
        if parsed.is_none() {
            self.report(field, format!("cannot be read; write {form}"));
        }
        parsed
    }

    fn number(&mut self, field: &'static str, range: RangeInclusive<i64>) -> Option<i64> {
        let form = format!("a whole number from {} to {}, without quotes", range.start(), range.end());
        self.take(field, &form, |value| value.as_i64().filter(|number| range.contains(number)))
    }

    fn table(&mut self, field: &'static str, keys: &[&str], form: &str, is_valid: impl Fn(&str) -> bool) -> Table {
        let mut table = Table::new();
        for (key, value) in self.take(field, "a map", |value| value.as_object().cloned()).into_iter().flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
            if !keys.contains(&key.as_str()) {
                self.report(&format!("{field}.{key}"), format!("is not known; use one of {}", keys.join(", ")));
            } else if is_valid(&text) {
                table.insert(key, text);
            } else if !value.is_null() {
                self.report(&format!("{field}.{key}"), format!("cannot be read; write {form}"));
            }
        }
        table
    }

    fn others(&mut self, family: AmiFamily) -> Map<String, Value> {
        let mut others = std::mem::take(&mut self.fields);
        others.retain(|field, _| {
            let meant = self.asked.iter().find(|known| known.eq_ignore_ascii_case(field));
            let fault = match (meant, family) {
                (Some(meant), _) => format!("is not known; did you mean {meant}?"),
                _ if field == "registerWithTaints" => "is set from the NodePool's taints; put them there".to_owned(),
                (None, AmiFamily::AL2023 | AmiFamily::Custom) => return true,
                (None, _) => {
                    format!("cannot be handed to the kubelet on {family:?}; set it in userData, or use AL2023")
                }
            };
            self.report(field, fault);
            false
        });
        others
    }
}
