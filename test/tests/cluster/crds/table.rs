//! Reads the tables in `cases/`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) struct Case {
    pub name: String,
    pub object: Value,
    /// The field under test, as a violation's path spells it.
    pub field: String,
    pub valid: bool,
}

pub(crate) struct Update {
    pub stored: Value,
    pub subresource: Option<String>,
    /// Each patch, and whether it is valid.
    pub patches: Vec<(Value, bool)>,
}

#[derive(Deserialize)]
struct Base {
    root: String,
    object: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row<Of> {
    of: Of,
    #[serde(default)]
    with: BTreeMap<String, Value>,
    #[serde(default)]
    at: String,
    subresource: Option<String>,
    #[serde(default)]
    accepts: Vec<Value>,
    #[serde(default)]
    refuses: Vec<Value>,
}

impl<Of> Row<Of> {
    fn start_from(&self, base: &Base) -> Value {
        let mut object = base.object.clone();
        for (path, value) in &self.with {
            set(&mut object, &format!("{}{path}", base.root), value.clone());
        }
        object
    }

    fn values(&self) -> impl Iterator<Item = (&Value, bool)> {
        self.accepts.iter().map(|value| (value, true)).chain(self.refuses.iter().map(|value| (value, false)))
    }
}

fn bases() -> Result<BTreeMap<String, Base>> {
    Ok(serde_saphyr::from_str(include_str!("cases/bases.yaml"))?)
}

pub(crate) fn creations() -> Result<Vec<Case>> {
    let (bases, mut cases) = (bases()?, Vec::new());
    let tables = concat!(include_str!("cases/creations.yaml"), include_str!("cases/ec2.yaml"));
    for row in serde_saphyr::from_str::<Vec<Row<Vec<String>>>>(tables)? {
        for of in &row.of {
            let path = format!("{}{}", bases[of].root, row.at);
            for (value, valid) in row.values() {
                let mut object = row.start_from(&bases[of]);
                set(&mut object, &path, expand(value));
                let name = format!("{of} {} = {value}, with {}", row.at, json!(row.with));
                cases.push(Case { name, object, field: path[1..].replace("/0", "[0]").replace('/', "."), valid });
            }
        }
    }
    Ok(cases)
}

pub(crate) fn updates() -> Result<Vec<Update>> {
    let bases = bases()?;
    let rows: Vec<Row<String>> = serde_saphyr::from_str(include_str!("cases/updates.yaml"))?;
    let update = |(index, row): (usize, Row<String>)| {
        let mut stored = row.start_from(&bases[&row.of]);
        stored["metadata"]["name"] = json!(format!("{}-{index}", row.of));
        let patches = row.values().map(|(patch, valid)| (patch.clone(), valid)).collect();
        Update { stored, subresource: row.subresource, patches }
    };
    Ok(rows.into_iter().enumerate().map(update).collect())
}

fn set(object: &mut Value, path: &str, value: Value) {
    let target = path.split('/').skip(1).fold(object, |parent, step| match step.parse::<usize>() {
        Ok(index) => &mut parent[index],
        Err(_) => &mut parent[step],
    });
    *target = value;
}

fn expand(value: &Value) -> Value {
    let size = |key: &str| value[key].as_u64().map(|size| size as usize);
    if let Some(length) = size("$text") {
        return json!("a".repeat(length));
    } else if let Some(length) = size("$list") {
        return json!(vec![&value["$of"]; length]);
    } else if let Some(length) = size("$map") {
        return (0..length).map(|index| (format!("key-{index}"), "a")).collect();
    }
    match value {
        Value::Array(items) => items.iter().map(expand).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), expand(value))).collect(),
        scalar => scalar.clone(),
    }
}
