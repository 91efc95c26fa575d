//! Taints and tolerations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    pub fn is_tolerated_by<'a>(&self, tolerations: impl IntoIterator<Item = &'a Toleration>) -> bool {
        tolerations.into_iter().any(|toleration| toleration.tolerates(self))
    }

    /// Whether it keeps a pod with these tolerations off its node. `PreferNoSchedule` never does.
    pub fn blocks<'a>(&self, tolerations: impl IntoIterator<Item = &'a Toleration>) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated_by(tolerations)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// `None` is any key.
    pub key: Option<Text>,
    pub value: TolerationMatch,
    /// `None` is any effect.
    pub effect: Option<Effect>,
}

/// What the taint's value must be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TolerationMatch {
    Any,
    Equal(Text),
    GreaterThan(Text),
    LessThan(Text),
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let compare = |bound: &str| Some(strict_integer(&taint.value)?.cmp(&strict_integer(bound)?));
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && match &self.value {
                TolerationMatch::Any => true,
                TolerationMatch::Equal(value) => *value == taint.value,
                TolerationMatch::GreaterThan(bound) => compare(bound).is_some_and(|order| order.is_gt()),
                TolerationMatch::LessThan(bound) => compare(bound).is_some_and(|order| order.is_lt()),
            }
    }
}

/// Kubernetes refuses a plus sign and leading zeros here.
fn strict_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_tolerations_are_strict() {
        let above =
            Toleration { key: Some("sla".into()), value: TolerationMatch::GreaterThan("900".into()), effect: None };
        let tolerated =
            ["950", "900", "0950", "+950", "high"].map(|v| above.tolerates(&Taint::new("sla", v, Effect::NoSchedule)));
        assert_eq!(tolerated, [true, false, false, false, false]);
    }
}
