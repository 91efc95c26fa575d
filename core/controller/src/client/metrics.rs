//! The metrics of requests, labelled as Karpenter labels them.

use std::time::Duration;

use http::{Method, StatusCode};

use crate::metrics::libraries::{REQUEST_TIME, REQUESTS};

pub(super) fn record(method: &Method, path: &str, status: Option<StatusCode>, took: Duration) {
    REQUESTS.inc(&[("code", status.as_ref().map_or("<error>", StatusCode::as_str)), ("method", method.as_str())]);
    if let Some(labels) = labels(method, path) {
        REQUEST_TIME.observe(&labels, took.as_secs_f64());
    }
}

/// `None` for a path that names no resource.
fn labels<'a>(method: &'a Method, path: &'a str) -> Option<[(&'static str, &'a str); 5]> {
    let parts: Vec<_> = path.split('/').collect();
    let (group, version, rest) = match parts.as_slice() {
        ["", "api", version, rest @ ..] => ("", *version, rest),
        ["", "apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => return None,
    };
    let rest = if matches!(rest, ["namespaces", _, _, ..]) { &rest[2..] } else { rest };
    let verb = match (method.as_str(), rest.len()) {
        ("GET", 1) => "LIST",
        ("POST", _) => "CREATE",
        ("PUT", _) => "UPDATE",
        (other, _) => other,
    };
    let (kind, subresource) = (*rest.first()?, rest.get(2).copied().unwrap_or_default());
    Some([("verb", verb), ("group", group), ("version", version), ("kind", kind), ("subresource", subresource)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_never_holds_the_name_of_an_object() {
        let cases = [
            (Method::GET, "/api/v1/namespaces", Some("LIST,,v1,namespaces,")),
            (Method::GET, "/api/v1/namespaces/shop", Some("GET,,v1,namespaces,")),
            (Method::POST, "/api/v1/namespaces/shop/pods/web/eviction", Some("CREATE,,v1,pods,eviction")),
            (Method::PATCH, "/apis/karpenter.sh/v1/nodepools/a/status", Some("PATCH,karpenter.sh,v1,nodepools,status")),
            (Method::GET, "/version", None),
        ];
        for (method, path, expected) in cases {
            let found = labels(&method, path).map(|labels| labels.map(|(_, value)| value).join(","));
            assert_eq!(found.as_deref(), expected);
        }
    }
}
