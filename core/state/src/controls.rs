//! The annotations with which a pool is told when and how to replace nodes, and how much spot to use.

use joiner_crds::{NodePool, Violation};
use joiner_model::{Allowance, Canary, SignedDuration, Text, Timestamp, keys};

use crate::convert::{annotation, span};
use crate::selectors;

const USUAL_SOAK: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct Controls {
    pub(crate) time_zone: Option<Text>,
    pub(crate) max_spot: Option<f64>,
    pub(crate) canary: Option<Canary>,
    pub(crate) resumed: Option<Timestamp>,
    /// With any of these, the pool must neither launch nor disrupt.
    pub(crate) violations: Vec<Violation>,
}

impl Controls {
    pub(crate) fn of(pool: &NodePool) -> Self {
        let mut violations = Vec::new();
        let found = &mut violations;
        let time_zone = read(pool, keys::TIME_ZONE, found, |text| joiner_model::time_zone(text).map(|_| text.into()));
        let max_spot = read(pool, keys::MAX_SPOT, found, |text| {
            let share = parse_share(text).ok_or_else(|| fix(text, "a percentage from 0% to 100%"))?;
            let requirements = selectors::requirements(&pool.spec.template.spec.requirements).unwrap_or_default();
            let allows_on_demand =
                requirements.get(keys::CAPACITY_TYPE).is_none_or(|it| it.matches(Some(keys::ON_DEMAND)));
            match share < 1.0 {
                true if !allows_on_demand => Err("the rest must be on demand; allow that in the requirements".into()),
                true if pool.spec.replicas.is_some() => Err("a static pool cannot keep a share; remove it".into()),
                is_a_cap => Ok(is_a_cap.then_some(share)),
            }
        });
        let nodes = read(pool, keys::CANARY_NODES, found, |text| {
            let nodes = match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(Allowance::Percent),
                None => text.parse().ok().map(Allowance::Count),
            };
            nodes
                .filter(|it| !it.is_zero())
                .ok_or_else(|| fix(text, "a number of nodes above 0, or a percentage such as 5%"))
        });
        let soak = read(pool, keys::CANARY_SOAK, found, |text| {
            joiner_crds::duration::parse(text).map(span).map_err(|_| fix(text, "a duration, such as 30m"))
        });
        let resumed = read(pool, keys::RESUME_DRIFT, found, |text| {
            text.parse().map_err(|_| fix(text, "the present time, such as 2027-01-04T09:00:00Z"))
        });
        let canary = (nodes.is_some() || soak.is_some())
            .then(|| Canary { nodes: nodes.unwrap_or(Allowance::Count(1)), soak: soak.unwrap_or(USUAL_SOAK) });
        Self { time_zone, max_spot: max_spot.flatten(), canary, resumed, violations }
    }
}

fn read<T>(
    pool: &NodePool,
    key: &str,
    found: &mut Vec<Violation>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Option<T> {
    let parsed = parse(annotation(&pool.metadata, key)?.trim());
    parsed.map_err(|message| found.push(Violation { path: format!("metadata.annotations.{key}"), message })).ok()
}

fn fix(text: &str, form: &str) -> String {
    format!("it cannot be {:.80}; write {form}", format!("{text:?}"))
}

/// Parses a percentage into a fraction. Only 0 may lack the %, since a bare 0.5 could mean half or half a percent.
pub fn parse_share(text: &str) -> Option<f64> {
    let text = text.trim();
    let number = if text == "0" { text } else { text.strip_suffix('%')? };
    number.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| percent / 100.0)
}
