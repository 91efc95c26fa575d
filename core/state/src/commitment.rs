//! Commitments.

use std::sync::Arc;

use joiner_crds::Commitment;
use joiner_model::{Price, Text};

use crate::report::Fault;
use crate::{Rejection, Settings, selectors};

/// A Commitment, and its terms if it is valid.
#[derive(Debug)]
pub struct CommitmentRecord {
    pub object: Arc<Commitment>,
    pub terms: Result<Arc<joiner_model::Commitment>, Rejection>,
}

impl CommitmentRecord {
    pub(crate) fn new(name: &Text, mut object: Commitment, settings: &Settings) -> Self {
        object.metadata.managed_fields = None;
        let terms = terms(name, &object, settings).map(Arc::new).map_err(|Fault { field, problem }| Rejection {
            reason: "RuntimeValidation",
            message: format!("{field} {problem}"),
        });
        Self { object: Arc::new(object), terms }
    }
}

fn terms(name: &Text, object: &Commitment, settings: &Settings) -> Result<joiner_model::Commitment, Fault> {
    if let Some(violation) = settings.violations(|domain, known| object.validate(domain, known)).into_iter().next() {
        return Err(Fault::new(&violation.path, violation.message));
    }
    let spec = &object.spec;
    let is_the_clouds = |key: &str| settings.well_known.contains(key) || key.contains("kubernetes.io/");
    if let Some(at) = spec.requirements.iter().position(|it| !is_the_clouds(&it.key)) {
        let fix = "the cloud does not know this label; name an instance family, a type or a zone";
        return Err(Fault::new(&format!("spec.requirements[{at}].key"), fix));
    }
    let number = |field: &str, text: &str, limit: f64| {
        let number = text.parse::<f64>().ok().filter(|number| *number >= 0.0 && *number < limit);
        number.ok_or_else(|| {
            Fault::new(field, format!("{text:?} is out of range; write a number from 0 to below {limit}"))
        })
    };
    let price = |field: &str, text: &str| number(field, text, 1e6).map(Price::from_dollars);
    let discount = spec.discount.as_deref().map(|it| number("spec.discount", it.trim_end_matches('%'), 100.0));
    let rate = |(name, rate): (&String, &String)| match price(&format!("spec.rates.{name}"), rate)? {
        Price::ZERO => {
            Err(Fault::new(&format!("spec.rates.{name}"), "write a rate above 0, with upfront payments in it"))
        }
        rate => Ok((name.as_str().into(), rate)),
    };
    Ok(joiner_model::Commitment {
        name: name.clone(),
        amount: price("spec.hourlyAmount", &spec.hourly_amount)?,
        discount: discount.transpose()?.map(|percent| percent / 100.0),
        rates: spec.rates.iter().map(rate).collect::<Result<_, _>>()?,
        requirements: selectors::requirements(&spec.requirements)
            .map_err(|error| Fault::new("spec.requirements", error))?,
        ends: spec.ends.as_ref().map(|ends| ends.0),
    })
}
