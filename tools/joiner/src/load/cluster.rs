//! Lists the current cluster's objects, page by page. It sends nothing but GET.

use std::time::Duration;

use joiner_manifests::Diagnostic;
use joiner_state::{Kind, RawObject};
use kube::api::ListParams;
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::ApiResource;
use kube::{Api, Client, Config};

use super::Input;
use super::classes::references_to;
use super::edits::as_stored;
use super::findings::{Failure, Location};
use super::scalers::{self, Scaler};
use super::usage::Usage;
use crate::providers::Provider;
use crate::{Options, terminal};

const PAGE_SIZE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Also returns the server's address.
pub(super) fn read(mut input: Input, options: &Options) -> Result<(Input, String), Failure> {
    input.header.is_whole_cluster = true;
    input.edits.begin();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(|error| format!("cannot start: {error}")).and_then(|runtime| {
        let outcome = runtime.block_on(read_into(&mut input, options));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(url) => Ok((input, url)),
        Err(message) => Err(input.findings.fail(Diagnostic::in_file("", message))),
    }
}

async fn read_into(input: &mut Input, options: &Options) -> Result<String, String> {
    let Input { objects, whole, classes, scalers, usage, findings, namespace, .. } = input;
    let server = Server::connect(options, Retries::Default).await?;
    *namespace = Some(server.client.default_namespace().to_owned());

    let (settings, mut forbidden) = (options.settings(), Vec::new());
    // No plan needs Jobs, but a simulation runs their controller.
    let wants_jobs = whole.is_some();
    for kind in Kind::ALL.iter().copied().filter(|it| it.is_needed(&settings) || (wants_jobs && *it == Kind::Job)) {
        let resource = kind.api_resource();
        // A cluster that has never run Joiner or Karpenter lacks their CRDs.
        let may_be_absent = kind.is_optional() || matches!(kind, Kind::NodePool | Kind::NodeClaim);
        let listed = server.list(&resource, |raw| match raw.decode(kind) {
            Ok(object) => {
                objects.insert(raw.key(kind), object);
                if let Some(whole) = whole {
                    whole.insert(raw.key(kind), as_stored(&raw.key(kind), value_of(raw)));
                }
            }
            Err(error) => {
                let location = Location { origin: None, object: error.object.to_string() };
                findings.warn(&location, &error.field, format!("{}; the object is left out", error.problem));
            }
        });
        match listed.await {
            Ok(()) => {}
            Err(ListError::Absent) if may_be_absent => {}
            // The server forbids before it looks for the kind.
            Err(ListError::Forbidden) if may_be_absent && server.lacks(&resource).await => {}
            Err(ListError::Forbidden) if kind.is_optional() => forbidden.push(resource.plural),
            Err(why) => return Err(server.explain(&resource, why)),
        }
    }
    for provider in Provider::all() {
        let resource = provider.class_resource();
        let listed = server.list(&resource, |raw| {
            let class = value_of(raw);
            let name = class["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let location = Location { origin: None, object: format!("{} {name}", resource.kind) };
            classes.insert(provider, name, class, location);
        });
        match listed.await {
            Ok(()) | Err(ListError::Absent) => {}
            // The server forbids before it looks for the CRD, so this is normal for a provider that is not in use.
            Err(ListError::Forbidden) if references_to(provider, objects).is_empty() => {}
            Err(why) => return Err(server.explain(&resource, why)),
        }
    }
    // KEDA scales through HorizontalPodAutoscalers too.
    let resource = scalers::api_resource();
    match server.list(&resource, |raw| scalers.extend(Scaler::read(&value_of(raw)).ok().flatten())).await {
        Ok(()) | Err(ListError::Absent) => {}
        Err(ListError::Forbidden) => forbidden.push(resource.plural),
        Err(why) => return Err(server.explain(&resource, why)),
    }
    if options.reads_usage {
        let resource = Usage::api_resource();
        // While metrics-server is down the answer is 503, which kube would retry until the time-out.
        let server = Server::connect(options, Retries::None).await?;
        match server.list(&resource, |raw| drop(usage.add(&value_of(raw)))).await {
            Ok(()) | Err(ListError::Absent) => {}
            Err(why) => findings.notes.push(format!("The metrics API gave no use: {}.", server.cause(&resource, why))),
        }
    }
    // Several APIs have PodGroups.
    let forbidden = Vec::from_iter(std::collections::BTreeSet::from_iter(forbidden));
    if !forbidden.is_empty() {
        findings.notes.push(format!("You may not list {}, so the plan assumes there are none.", forbidden.join(", ")));
    }
    Ok(server.url)
}

fn value_of(raw: &RawObject) -> serde_json::Value {
    serde_json::from_str(raw.json().get()).unwrap_or_default()
}

#[derive(PartialEq)]
enum Retries {
    Default,
    None,
}

struct Server {
    client: Client,
    url: String,
    /// The program that the kubeconfig gets credentials from, if any.
    plugin: String,
    timeout: Duration,
}

enum ListError {
    Absent,
    Forbidden,
    TimedOut,
    Failed(kube::Error),
}

impl Server {
    async fn connect(options: &Options, retries: Retries) -> Result<Self, String> {
        let unusable = |error: &dyn std::error::Error| {
            format!(
                "no cluster to read: {}. Give manifests with -f, or check --kubeconfig and --context",
                causes(error)
            )
        };
        let wanted = KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
        let file = options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let is_chosen =
            options.kubeconfig.is_some() || wanted.context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        let mut config = match file {
            Ok(file) => Config::from_custom_kubeconfig(file, &wanted).await.map_err(|error| unusable(&error))?,
            Err(error) if is_chosen => return Err(unusable(&error)),
            Err(error) => Config::incluster().map_err(|_| unusable(&error))?,
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = retries == Retries::Default;
        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let plugin = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone()).unwrap_or_default();
        let client = Client::try_from(config).map_err(|error| match plugin_failure(&error, &plugin) {
            Some(failure) => format!("cannot log in to the cluster at {url}: {failure}"),
            None => unusable(&error),
        })?;
        Ok(Self { client, url, plugin, timeout: options.request_timeout })
    }

    async fn list(&self, resource: &ApiResource, mut each: impl FnMut(&RawObject)) -> Result<(), ListError> {
        let api = Api::<RawObject>::all_with(self.client.clone(), resource);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let mut count = 0;
        loop {
            terminal::progress(format!("Listing {}: {count}", resource.plural));
            let page = match tokio::time::timeout(self.timeout, api.list(&params)).await {
                Ok(Ok(page)) => page,
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => return Err(ListError::Absent),
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => return Err(ListError::Forbidden),
                Ok(Err(error)) => return Err(ListError::Failed(error)),
                Err(_) => return Err(ListError::TimedOut),
            };
            count += page.items.len();
            page.items.iter().for_each(&mut each);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// By discovery, which anyone may read.
    async fn lacks(&self, resource: &ApiResource) -> bool {
        if resource.group.is_empty() {
            return false;
        }
        match tokio::time::timeout(self.timeout, self.client.list_api_group_resources(&resource.api_version)).await {
            Ok(Ok(served)) => !served.resources.iter().any(|it| it.name == resource.plural),
            Ok(Err(kube::Error::Api(status))) => status.code == 404,
            _ => false,
        }
    }

    fn explain(&self, resource: &ApiResource, why: ListError) -> String {
        format!("cannot list {} of the cluster at {}: {}", resource.plural, self.url, self.cause(resource, why))
    }

    fn cause(&self, resource: &ApiResource, why: ListError) -> String {
        match why {
            ListError::Absent => {
                format!("it does not serve {}; check that it is a Kubernetes API server", resource.api_version)
            }
            ListError::Forbidden => "it is forbidden; ask for the right to list them across the cluster".to_owned(),
            ListError::TimedOut => {
                format!("no answer in {:?}; check the network, or raise --request-timeout", self.timeout)
            }
            ListError::Failed(kube::Error::Api(status)) => match status.code {
                401 => "it refused the credentials; log in again".to_owned(),
                410 => "the list expired while it was being read; try again".to_owned(),
                code => format!("it answered {code}: {}", status.message),
            },
            ListError::Failed(error) => plugin_failure(&error, &self.plugin)
                .unwrap_or_else(|| format!("{}; check the network and the kubeconfig's context", causes(&error))),
        }
    }
}

/// kube's own words quote the plugin's output, which may hold a token, and do not name a plugin that is missing.
fn plugin_failure(error: &kube::Error, plugin: &str) -> Option<String> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |&cause| cause.source());
    let (plugin, problem) = match causes.find_map(|cause| cause.downcast_ref())? {
        AuthError::AuthExecStart(error) => (plugin, format!("cannot be run: {error}; install it on your PATH")),
        AuthError::AuthExecRun { cmd, out } => {
            (&**cmd, format!("failed ({}); log in again, or run it to see why", out.status))
        }
        AuthError::AuthExecParse(_) => (plugin, "printed no ExecCredential; run it to see why".to_owned()),
        _ => return None,
    };
    Some(format!("the kubeconfig's credential plugin `{plugin}` {problem}"))
}

/// An error with those of its sources that it does not already quote.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    // A YAML error goes on to quote the kubeconfig's lines, which may hold credentials.
    text.lines().next().unwrap_or_default().to_owned()
}
