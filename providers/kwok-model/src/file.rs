//! The instance-types file, as it is written.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub(crate) struct Entry<'a> {
    pub name: Option<String>,
    pub architecture: Option<String>,
    #[serde(rename = "operatingsystems")]
    pub operating_systems: Option<Vec<String>>,
    pub resources: Option<BTreeMap<String, serde_json::Value>>,
    #[serde(borrow)]
    pub offerings: Option<Vec<AnyCase<Offer<'a>>>>,
}

/// `Available` is not read: Karpenter takes every offering in the file to be available.
#[derive(Deserialize)]
pub(crate) struct Offer<'a> {
    pub price: Option<f64>,
    #[serde(rename = "reservationcapacity")]
    pub reservation_capacity: Option<u32>,
    #[serde(borrow)]
    pub requirements: Option<Vec<AnyCase<Requirement<'a>>>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Requirement<'a> {
    #[serde(borrow)]
    pub key: Cow<'a, str>,
    #[serde(borrow)]
    pub operator: Cow<'a, str>,
    #[serde(borrow)]
    pub values: Option<Vec<Word<'a>>>,
}

/// Text that is borrowed from the file, unless it has escapes.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub(crate) struct Word<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A struct whose field names, declared in lower case, may be written in any case.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct AnyCase<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyCase<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(AnyCaseVisitor(PhantomData)).map(Self)
    }
}

struct AnyCaseVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for AnyCaseVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(LowerCaseKeys(map)))
    }
}

struct LowerCaseKeys<A>(A);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for LowerCaseKeys<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        let Some(Word(mut key)) = self.0.next_key()? else { return Ok(None) };
        if key.bytes().any(|byte| byte.is_ascii_uppercase()) {
            key.to_mut().make_ascii_lowercase();
        }
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<AnyCase<Entry<'_>>>, String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let text = str::from_utf8(bytes).map_err(|_| "the file is not UTF-8 text; save it as UTF-8")?;
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return format!("{error}; the file must be a JSON array of instance types");
        }
        // Tracking the path is slow, so only a bad file pays for it.
        let again =
            serde_path_to_error::deserialize::<_, Vec<AnyCase<Entry>>>(&mut serde_json::Deserializer::from_str(text));
        match again.err().filter(|again| again.path().iter().len() > 0) {
            Some(again) => format!("{}: {error}", again.path()).replace("f64", "a number").replace("u32", "a count"),
            None => format!("{error}; the file must be a JSON array of instance types"),
        }
    })
}
