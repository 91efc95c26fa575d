//! A selector's map of comma-separated alternatives to a list of terms, one for each combination.

use serde_json::{Value, json};

use crate::fields::{Fields, scalar_text};

const MAX_TERMS: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Selector {
    pub(super) field: &'static str,
    id_prefix: &'static str,
}

/// What a key selects by. The order fixes that of the generated terms: the last variant varies slowest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Criterion {
    Tag(String),
    Name,
    Id,
    Owner,
}

impl Selector {
    const IMAGES: Self = Self { field: "amiSelector", id_prefix: "ami-" };
    pub(super) const ALL: [Self; 3] = [
        Self { field: "subnetSelector", id_prefix: "subnet-" },
        Self { field: "securityGroupSelector", id_prefix: "sg-" },
        Self::IMAGES,
    ];

    pub(super) fn terms(self, spec: &mut Fields) -> Vec<Value> {
        let mut choices = self.choices(spec);
        choices.sort();
        let has = |key: Criterion| choices.iter().any(|(given, _)| *given == key);
        let count = choices.iter().fold(1_usize, |count, (_, values)| count.saturating_mul(values.len()));
        if choices.is_empty() {
            return Vec::new();
        } else if has(Criterion::Id) && choices.len() > 1 {
            spec.refuse(self.field, "has IDs beside other keys, and a term with an ID can have no more; keep one kind");
            return Vec::new();
        } else if count > MAX_TERMS {
            let fix = "use fewer values, a wildcard, or one tag that all of them share";
            spec.refuse(self.field, format!("has {count} combinations, and a class takes {MAX_TERMS} terms; {fix}"));
            return Vec::new();
        }
        if self == Self::IMAGES {
            spec.notes.warn_once("an AMI's tags no longer act as requirements; give each such AMI a pool and a class");
            if !has(Criterion::Id) && !has(Criterion::Name) && !has(Criterion::Owner) {
                let message = "found only your own and Amazon's images, and now finds any owner's; add aws::owners";
                spec.warn(self.field, message);
            }
        }
        choices.iter().fold(vec![json!({})], |terms, (key, values)| {
            values.iter().flat_map(|value| terms.iter().map(|term| narrowed(term.clone(), key, value))).collect()
        })
    }

    fn choices(self, spec: &mut Fields) -> Vec<(Criterion, Vec<String>)> {
        let mut choices = Vec::new();
        for (name, value) in spec.map(self.field).rest() {
            let field = format!("{}.{name}", self.field);
            let key = match name.as_str() {
                "aws-ids" | "aws::ids" => Criterion::Id,
                "aws::name" if self == Self::IMAGES => Criterion::Name,
                "aws::owners" if self == Self::IMAGES => Criterion::Owner,
                _ => Criterion::Tag(name),
            };
            // YAML reads an account number as a number, and loses its leading zeros.
            let Some(text) = value.as_str() else {
                let fix =
                    if scalar_text(&value).is_some() { "put it in quotes" } else { "separate its values with commas" };
                spec.refuse(&field, format!("must be text; {fix}"));
                continue;
            };
            let mut values = Vec::new();
            for value in text.split(',').map(str::trim).filter(|value| !value.is_empty()) {
                // A `$` is a placeholder, which will be filled in after the conversion.
                if key == Criterion::Id && !value.starts_with(self.id_prefix) && !value.contains('$') {
                    spec.warn(&field, format!("{value:?} is left out, since an ID starts with {}", self.id_prefix));
                } else if !values.iter().any(|earlier| earlier == value) {
                    values.push(value.to_owned());
                }
            }
            if values.is_empty() {
                spec.refuse(&field, "has no usable value; give one, or \"*\" for any value of a tag");
            }
            choices.push((key, values));
        }
        choices
    }
}

fn narrowed(mut term: Value, key: &Criterion, value: &str) -> Value {
    let field = match key {
        Criterion::Tag(tag) => &mut term["tags"][tag],
        Criterion::Name => &mut term["name"],
        Criterion::Id => &mut term["id"],
        Criterion::Owner => &mut term["owner"],
    };
    *field = value.into();
    term
}
