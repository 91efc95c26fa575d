//! What a label may be: a set of values, which may include "no such label".

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Labels, SortedMap, SortedSet, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    #[error("operator {0:?} is unknown; use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte")]
    UnknownOperator(String),
    #[error("operator {0} needs exactly one value, an integer")]
    NotOneInteger(Operator),
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, RequirementError> {
        Ok(match text {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            "Gte" => Self::Gte,
            "Lte" => Self::Lte,
            other => return Err(RequirementError::UnknownOperator(other.into())),
        })
    }
}

/// The values that one label may have. Order and repetition of the expressions it came from leave no trace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    /// When set, `values` lists what is *not* allowed.
    complement: bool,
    values: SortedSet<Text>,
    at_least: Option<i64>,
    at_most: Option<i64>,
    may_be_absent: bool,
}

impl Requirement {
    pub fn new(
        operator: Operator,
        values: impl IntoIterator<Item = impl Into<Text>>,
    ) -> Result<Self, RequirementError> {
        let values: Vec<Text> = values.into_iter().map(Into::into).collect();
        let integer = || match values.as_slice() {
            [only] => only.parse::<i64>().map_err(|_| RequirementError::NotOneInteger(operator)),
            _ => Err(RequirementError::NotOneInteger(operator)),
        };
        let from = |at_least| Self { at_least: Some(at_least), ..Self::exists() };
        let up_to = |at_most| Self { at_most: Some(at_most), ..Self::exists() };
        Ok(match operator {
            Operator::In => Self::one_of(values),
            Operator::NotIn => Self::none_of(values),
            Operator::Exists => Self::exists(),
            Operator::DoesNotExist => Self::absent(),
            Operator::Gt => integer()?.checked_add(1).map_or_else(Self::nothing, from),
            Operator::Lt => integer()?.checked_sub(1).map_or_else(Self::nothing, up_to),
            Operator::Gte => from(integer()?),
            Operator::Lte => up_to(integer()?),
        })
    }

    pub fn one_of(values: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self { values: values.into_iter().map(Into::into).collect(), ..Self::nothing() }
    }

    pub fn none_of(values: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self { complement: true, may_be_absent: true, ..Self::one_of(values) }
    }

    pub fn exists() -> Self {
        Self { complement: true, ..Self::nothing() }
    }

    pub fn absent() -> Self {
        Self { may_be_absent: true, ..Self::nothing() }
    }

    fn nothing() -> Self {
        Self { complement: false, values: SortedSet::default(), at_least: None, at_most: None, may_be_absent: false }
    }

    pub fn matches(&self, value: Option<&str>) -> bool {
        value.map_or(self.may_be_absent, |value| {
            self.values.contains(value) != self.complement && self.bounds_hold(value)
        })
    }

    fn bounds_hold(&self, value: &str) -> bool {
        self.bounds() == (None, None)
            || value.parse::<i64>().is_ok_and(|n| self.at_least.unwrap_or(n) <= n && n <= self.at_most.unwrap_or(n))
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let may_be_absent = self.may_be_absent && other.may_be_absent;
        if let Some((finite, filter)) = [(self, other), (other, self)].into_iter().find(|(a, _)| !a.complement) {
            let values = finite.values.iter().filter(|value| filter.matches(Some(value))).cloned();
            return Self { may_be_absent, ..Self::one_of(values) };
        }
        let at_least = self.at_least.max(other.at_least);
        let at_most = self.at_most.into_iter().chain(other.at_most).min();
        if at_least.zip(at_most).is_some_and(|(low, high)| low > high) {
            return Self::nothing();
        }
        let values = self.values.iter().chain(&other.values).cloned().collect();
        Self { complement: true, values, at_least, at_most, may_be_absent }
    }

    /// Whether no node can meet it.
    pub fn is_impossible(&self) -> bool {
        *self == Self::nothing()
    }

    /// The allowed values, when they can be listed.
    pub fn listed(&self) -> Option<&SortedSet<Text>> {
        (!self.complement).then_some(&self.values)
    }

    /// The values that it rules out, if it allows all others.
    pub fn all_but(&self) -> Option<&SortedSet<Text>> {
        (self.complement && !self.values.is_empty() && self.bounds() == (None, None)).then_some(&self.values)
    }

    /// The inclusive bounds on an integer label.
    pub fn bounds(&self) -> (Option<i64>, Option<i64>) {
        (self.at_least, self.at_most)
    }

    /// Kubernetes expressions that together mean the same. Bounds are spelt inclusively.
    pub fn expressions(&self) -> Vec<(Operator, Vec<Text>)> {
        let values = Vec::from_iter(self.values.iter().cloned());
        if !self.complement {
            return vec![(if self.may_be_absent { Operator::DoesNotExist } else { Operator::In }, values)];
        }
        let mut expressions: Vec<_> = [(Operator::Gte, self.at_least), (Operator::Lte, self.at_most)]
            .into_iter()
            .filter_map(|(operator, bound)| Some((operator, vec![bound?.to_string().into()])))
            .collect();
        if expressions.is_empty() && !self.may_be_absent {
            expressions.push((Operator::Exists, Vec::new()));
        }
        if !values.is_empty() {
            expressions.push((Operator::NotIn, values));
        }
        expressions
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        for (index, (operator, values)) in self.expressions().into_iter().enumerate() {
            write!(f, "{}{operator}", if index > 0 { " and " } else { "" })?;
            match (operator, values.len().saturating_sub(SHOWN)) {
                (Operator::Exists | Operator::DoesNotExist, _) => {}
                (Operator::In | Operator::NotIn, 0) => write!(f, " [{}]", values.join(", "))?,
                (Operator::In | Operator::NotIn, more) => {
                    write!(f, " [{} and {more} more]", values[..SHOWN].join(", "))?
                }
                _ => write!(f, " {}", values.concat())?,
            }
        }
        Ok(())
    }
}

/// Requirements on several labels, all of which must hold. With none, everything matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirements(SortedMap<Text, Requirement>);

impl Requirements {
    /// Requires exactly these labels.
    pub fn from_labels(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| (key.clone(), Requirement::one_of([value.clone()]))).collect()
    }

    /// Narrows what `key` may be.
    pub fn require(&mut self, key: impl Into<Text>, requirement: Requirement) {
        let key = key.into();
        let narrowed = self.0.get(&key).map(|known| known.intersect(&requirement));
        self.0.insert(key, narrowed.unwrap_or(requirement));
    }

    pub fn require_all(&mut self, other: &Self) {
        for (key, requirement) in other.iter() {
            self.require(key.clone(), requirement.clone());
        }
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(key)
    }

    pub fn remove(&mut self, key: &str) -> Option<Requirement> {
        self.0.remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Requirement)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(|value| &**value))
    }

    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.iter().all(|(key, requirement)| requirement.matches(label(key)))
    }
}

impl<K: Into<Text>> FromIterator<(K, Requirement)> for Requirements {
    fn from_iter<I: IntoIterator<Item = (K, Requirement)>>(entries: I) -> Self {
        let mut requirements = Self::default();
        for (key, requirement) in entries {
            requirements.require(key, requirement);
        }
        requirements
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Operator::*;

    fn samples() -> Vec<Requirement> {
        let expressions: [(Operator, &[&str]); 11] = [
            (In, &["1", "5", "a"]),
            (In, &["5"]),
            (NotIn, &["5"]),
            (NotIn, &["a", "9"]),
            (Exists, &[]),
            (DoesNotExist, &[]),
            (Gt, &["4"]),
            (Lt, &["5"]),
            (Gte, &["9"]),
            (Lte, &["9"]),
            (Gt, &["9223372036854775807"]),
        ];
        expressions.map(|(operator, values)| Requirement::new(operator, values.iter().copied()).unwrap()).into()
    }

    const VALUES: [Option<&str>; 7] = [None, Some("1"), Some("4"), Some("5"), Some("9"), Some("a"), Some("")];

    #[test]
    fn an_intersection_matches_what_both_match_and_survives_being_written() {
        for a in samples() {
            for b in samples() {
                let both = a.intersect(&b);
                assert_eq!(both, b.intersect(&a));
                let written: Vec<_> =
                    both.expressions().into_iter().map(|(o, v)| Requirement::new(o, v).unwrap()).collect();
                for value in VALUES {
                    let expected = a.matches(value) && b.matches(value);
                    assert_eq!(both.matches(value), expected, "{a} and {b} on {value:?}");
                    assert_eq!(written.iter().all(|r| r.matches(value)), expected, "{both} on {value:?}");
                }
            }
        }
    }

    #[test]
    fn an_absent_label_meets_only_negative_operators() {
        let met: Vec<_> = samples().into_iter().filter(|r| r.matches(None)).map(|r| r.to_string()).collect();
        assert_eq!(met, ["NotIn [5]", "NotIn [9, a]", "DoesNotExist"]);
    }

    #[test]
    fn bounds_are_spelt_inclusively() {
        let between = Requirement::new(Gt, ["4"]).unwrap().intersect(&Requirement::new(Lt, ["9"]).unwrap());
        assert_eq!(between.to_string(), "Gte 5 and Lte 8");
        assert_eq!(Requirement::new(Gt, ["four"]), Err(RequirementError::NotOneInteger(Gt)));
    }
}
