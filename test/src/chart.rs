//! The Helm chart, and what a controller gets from it: a command line, an environment and permissions.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::Path,
    process::Stdio,
    sync::{Arc, LazyLock},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    authentication::v1::TokenRequest,
    authorization::v1::SubjectAccessReview,
    core::v1::{Container, PodSpec, ServiceAccount},
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use serde_json::{Value, from_value, json};
use tokio::{process::Command, sync::Mutex};

use crate::{
    Cluster, Tool,
    objects::documents,
    process::Sandbox,
    wait::{DEADLINE, poll},
};

/// The chart's folder.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");
/// Helm's argument for an image, which a checkout's chart lacks. Any later `--set` or `--set-json` wins over it.
pub const IMAGE: &str = r#"--set-json=controller.image={"repository":"registry.example/joiner","tag":"","digest":""}"#;
pub(crate) const NAMESPACE: &str = "kube-system";
/// A local cluster may run for long.
const TOKEN_SECONDS: u32 = 365 * 24 * 3600;

impl Cluster {
    /// Runs Helm against this cluster, and returns what it prints.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        helm(&self.kubeconfig(), args).await
    }
}

/// The objects that `helm template` gives for a release in `kube-system`, with [`IMAGE`] and these further arguments.
pub async fn render_chart(release: &str, args: &[&str]) -> Result<Vec<Value>> {
    render_chart_in(CHART, release, args).await
}

/// As [`render_chart`], from a copy of the chart.
pub async fn render_chart_in(folder: &str, release: &str, args: &[&str]) -> Result<Vec<Value>> {
    let command = [&["template", release, folder, "--namespace", NAMESPACE, IMAGE], args].concat();
    documents(&helm(Path::new("/dev/null"), &command).await?)
}

async fn helm(kubeconfig: &Path, args: &[impl AsRef<OsStr>]) -> Result<String> {
    let home = tempfile::tempdir()?;
    let mut helm = Command::new(Tool::HELM.program().await?);
    // The user's HELM_* variables could name another cluster.
    helm.env_clear().env("HOME", home.path()).env("KUBECONFIG", kubeconfig);
    let output = helm.args(args).stdin(Stdio::null()).kill_on_drop(true).output().await.context("cannot run helm")?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "helm failed:\n{stdout}{stderr}");
    Ok(stdout)
}

/// Chart values, as for `--set`.
pub(crate) type Values = BTreeMap<String, String>;

pub(crate) struct Release {
    pub(crate) container: Container,
    account: String,
    /// The ServiceAccount, roles, bindings and admission policy.
    permissions: Vec<Value>,
}

impl Release {
    /// Runs Helm once in a process for each set of values.
    pub(crate) async fn render(values: &Values) -> Result<Arc<Self>> {
        static RENDERED: LazyLock<Mutex<BTreeMap<Values, Arc<Release>>>> = LazyLock::new(Mutex::default);
        let mut rendered = RENDERED.lock().await;
        if let Some(release) = rendered.get(values) {
            return Ok(release.clone());
        }
        let is_shadow = values.get("dryRun").is_some_and(|value| value == "true");
        let settings: Vec<_> = values.iter().map(|(key, value)| format!("--set={key}={value}")).collect();
        let args: Vec<_> =
            settings.iter().map(String::as_str).chain(["--set=crds.install=false", "--no-hooks"]).collect();
        let mut objects = render_chart(if is_shadow { "joiner-shadow" } else { "karpenter" }, &args).await?;

        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context("no Deployment")?;
        let pod: PodSpec = from_value(deployment["spec"]["template"]["spec"].clone())?;
        objects.retain(|object| {
            let kind = object["kind"].as_str().unwrap_or_default();
            ["ServiceAccount", "Role", "AdmissionPolicy"].iter().any(|part| kind.contains(part))
        });
        let release = Self {
            container: pod.containers.into_iter().next().context("no container")?,
            account: pod.service_account_name.context("no ServiceAccount")?,
            permissions: objects,
        };
        Ok(rendered.entry(values.clone()).or_insert(Arc::new(release)).clone())
    }

    /// Grants the permissions, waits until they apply, and returns a token of the ServiceAccount.
    pub(crate) async fn sign_in(&self, client: &Client, sandbox: &Sandbox) -> Result<String> {
        futures::future::try_join_all(self.permissions.iter().map(|object| apply(client, object))).await?;
        let bindings = self.permissions.iter().filter(|object| object["roleRef"].is_object());
        for binding in bindings {
            let is_bound = |role: &&Value| {
                role["kind"] == binding["roleRef"]["kind"] && role["metadata"]["name"] == binding["roleRef"]["name"]
            };
            let role = self.permissions.iter().find(is_bound).context("a binding names no role of the chart")?;
            poll(sandbox, "the chart's roles to apply", DEADLINE, async || self.has_role(client, role).await).await?;
        }
        let request: TokenRequest = from_value(json!({"spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}}))?;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE);
        let reply = accounts.create_token_request(&self.account, &PostParams::default(), &request).await?;
        Ok(serde_json::to_value(reply)?["status"]["token"].as_str().context("no token")?.into())
    }

    /// Judges by the role's first rule.
    async fn has_role(&self, client: &Client, role: &Value) -> Result<bool> {
        let rule = &role["rules"][0];
        let resource = json!({
            "namespace": role["metadata"]["namespace"], "group": rule["apiGroups"][0],
            "resource": rule["resources"][0], "name": rule["resourceNames"][0], "verb": rule["verbs"][0],
        });
        let user = format!("system:serviceaccount:{NAMESPACE}:{}", self.account);
        let review: SubjectAccessReview = from_value(json!({"spec": {"user": user, "resourceAttributes": resource}}))?;
        let review = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

async fn apply(client: &Client, object: &Value) -> Result<()> {
    let object: DynamicObject = from_value(object.clone())?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?);
    let api = match &object.metadata.namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let name = object.metadata.name.as_deref().context("no name")?;
    let params = PatchParams::apply("joiner-test").force().validation_strict();
    api.patch(name, &params, &Patch::Apply(&object)).await.with_context(|| format!("the chart's {name}"))?;
    Ok(())
}
