//! Errors that quote credentials or a pod's spec, worded so that they may be logged.

use std::error::Error;

use kube::client::AuthError;
use kube::config::KubeconfigError;
use tower::BoxError;

/// Replaces an error that quotes a kubeconfig, a proxy's URL or a credential plugin's output. Others pass unchanged.
pub(crate) fn censor(error: impl Error + Send + Sync + 'static) -> BoxError {
    let mut causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
    causes.find_map(reword).map_or_else(|| error.into(), Into::into)
}

fn reword(error: &(dyn Error + 'static)) -> Option<String> {
    use kube::Error::{ProxyProtocolDisabled, ProxyProtocolUnsupported};
    if let Some(KubeconfigError::Parse(_)) = error.downcast_ref() {
        return Some("the kubeconfig cannot be parsed; `kubectl config view` says where".into());
    }
    if let Some(ProxyProtocolUnsupported { .. } | ProxyProtocolDisabled { .. }) = error.downcast_ref() {
        return Some("the proxy's protocol is not supported; use an HTTP proxy".into());
    }
    match error.downcast_ref()? {
        AuthError::AuthExecRun { out, .. } => {
            Some(format!("the kubeconfig's credential plugin failed ({}); run it to see why", out.status))
        }
        AuthError::AuthExecParse(_) => Some("the kubeconfig's credential plugin printed no ExecCredential".into()),
        _ => None,
    }
}

/// When a webhook edits a pod as we patch it, the server's refusal ends in a diff of the spec, environment and all.
pub(super) fn without_pod_diff(mut message: String) -> String {
    if message.contains("pod updates may not change fields") {
        message.truncate(message.find('\n').unwrap_or(message.len()));
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_loses_its_diff_and_any_other_keeps_its_lines() {
        let refusal =
            "Pod \"web\" is invalid: spec: Forbidden: pod updates may not change fields other than `spec.tolerations`";
        assert_eq!(without_pod_diff(format!("{refusal}\n@@ -9,7 +9,7 @@\n-  \"Value\": \"hunter2\"")), refusal);
        assert_eq!(without_pod_diff("denied:\nrule a".into()), "denied:\nrule a");
    }
}
