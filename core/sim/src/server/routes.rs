//! From an HTTP request to a call on the store.

use http::Method;
use serde_json::{Value, json};

use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Refusal, Store};

pub(super) struct Route {
    /// With no name, it is the collection.
    pub(super) key: Key,
    subresource: String,
    query: Vec<(String, String)>,
}

impl Route {
    pub(super) fn parse(store: &Store, uri: &http::Uri) -> Result<Self, Refusal> {
        let unknown = || Refusal::new(404, "the server could not find the requested resource");
        let parts: Vec<_> = uri.path().split('/').collect();
        let (group, version, rest) = match parts.as_slice() {
            ["", "api", version, rest @ ..] => ("", *version, rest),
            ["", "apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Err(unknown()),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |at| rest.get(at).copied().unwrap_or_default();
        let resource = store.resource(|api| api.plural == part(0) && api.group == group && api.version == version);
        Ok(Self {
            key: Key { resource: resource.ok_or_else(unknown)?, namespace: namespace.into(), name: part(1).into() },
            subresource: part(2).into(),
            query: form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        })
    }

    pub(super) fn parameter(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn call(&self, store: &mut Store, method: &Method, body: Value) -> Result<Vec<u8>, Refusal> {
        let (key, is_status) = (&self.key, self.subresource == "status");
        let object = match *method {
            Method::GET if key.name.is_empty() => return Ok(self.list(store)),
            Method::GET => store.find(key),
            Method::POST if self.subresource == "eviction" => {
                store.evict(key, &DeleteOptions::read(&body["deleteOptions"]))
            }
            Method::POST => store.create(store.typed(key, body)),
            Method::PUT => store.update(key, is_status, store.typed(key, body)),
            Method::PATCH if body.is_array() => {
                let mut new = (*store.find(key)?).clone();
                let patch: json_patch::Patch =
                    serde_json::from_value(body).map_err(|error| Refusal::new(400, error))?;
                json_patch::patch(&mut new, &patch).map_err(|error| Refusal::new(422, error))?;
                store.update(key, is_status, new)
            }
            Method::PATCH => store.merge_patch(key, is_status, &body),
            Method::DELETE => store.delete(key, &DeleteOptions::read(&body)),
            _ => Err(Refusal::new(405, "the method is not allowed")),
        };
        Ok(object?.to_string().into_bytes())
    }

    /// In one page, which a server may do whatever the limit.
    fn list(&self, store: &Store) -> Vec<u8> {
        let terms = |name| self.parameter(name).split(',').filter(|term| !term.is_empty());
        let meets =
            |term: &str, read: &dyn Fn(&str) -> Option<String>| match (term.split_once("!="), term.split_once('=')) {
                (Some((key, value)), _) => read(key).unwrap_or_default() != value,
                (None, Some((key, value))) => read(key).unwrap_or_default() == value,
                (None, None) => read(term).is_some(),
            };
        let is_selected = |object: &&Value| {
            let label = |key: &str| object.labels()[key].as_str().map(String::from);
            let field =
                |path: &str| path.split('.').fold(*object, |value, part| &value[part]).as_str().map(String::from);
            terms("labelSelector").all(|term| meets(term, &label))
                && terms("fieldSelector").all(|term| meets(term, &field))
        };
        let objects = store.list(self.key.resource, &self.key.namespace).map(|(_, object)| &**object);
        let items = Vec::from_iter(objects.filter(is_selected).map(Value::to_string)).join(",");
        let metadata = json!({"resourceVersion": store.version().to_string()});
        format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{items}]}}"#).into_bytes()
    }
}
