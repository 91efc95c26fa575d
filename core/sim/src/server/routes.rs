//! From an HTTP request to a call on the store.

use http::Method;
use joiner_state::Kind;
use serde_json::{Value, json};

use super::selector::Selector;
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

    pub(super) fn selector(&self) -> Selector {
        Selector::new(&self.key.namespace, self.parameter("labelSelector"), self.parameter("fieldSelector"))
    }

    /// Returns the status code and the body.
    pub(super) fn call(&self, store: &mut Store, method: &Method, body: Value) -> Result<(u16, Vec<u8>), Refusal> {
        let (key, is_status) = (&self.key, self.subresource == "status");
        let object = match *method {
            Method::GET if key.name.is_empty() => return Ok((200, self.list(store))),
            Method::GET => store.find(key),
            Method::POST if self.subresource == "eviction" => {
                store.evict(key, &DeleteOptions::read(&body["deleteOptions"]))
            }
            Method::POST => store.create(store.typed(key, body)),
            Method::PUT => store.replace(key, is_status, store.typed(key, body)),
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
        }?;
        let code = if method == Method::POST { 201 } else { 200 };
        // Only a pod is sent back once it is gone.
        let is_gone = method == Method::DELETE && key.kind() != Some(Kind::Pod) && store.get(key).is_none();
        let success = || json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": code}).to_string();
        Ok((code, if is_gone || self.subresource == "eviction" { success() } else { object.to_string() }.into_bytes()))
    }

    /// In one page, which a server may do whatever the limit.
    fn list(&self, store: &Store) -> Vec<u8> {
        let selector = self.selector();
        let objects = store.list(self.key.resource, &self.key.namespace).map(|(_, object)| &**object);
        let items = Vec::from_iter(objects.filter(|it| selector.selects(it)).map(Value::to_string)).join(",");
        let metadata = json!({"resourceVersion": store.version().to_string()});
        format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{items}]}}"#).into_bytes()
    }
}
