//! The Jobs that ran, each rebuilt from its pods.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use joiner_sim::{Action, Cloud, Event};
use joiner_state::{Kind, ObjectKey};
use serde_json::{Value, json};

use super::client::{Server, with_exported};
use super::names::{missing, name_of};
use super::series::{Series, Table, Window};
use crate::words::{abridged, count};

const START: &str = "kube_job_status_start_time";
const PARALLELISM: &str = "kube_job_spec_parallelism";
const POD_OWNER: &str = "kube_pod_owner";
const POD_START: &str = "kube_pod_start_time";
const POD_PHASE: &str = "kube_pod_status_phase";
const POD_END: &str = "kube_pod_completion_time";
const REQUESTS: &str = "kube_pod_container_resource_requests";
const JOB: [&str; 2] = ["namespace", "job_name"];
const POD: [&str; 2] = ["namespace", "pod"];

/// One run of a Job, as far as it lies in the window.
pub(super) struct Job {
    namespace: String,
    name: String,
    /// Counts the runs of this name from 0. A Helm hook, for one, is created again and again.
    run: usize,
    cron_job: Option<String>,
    at: Duration,
    parallelism: usize,
    /// Of each pod, failed ones included: they took room too.
    seconds: Vec<f64>,
    /// The most that a pod's containers asked for together, by the `resource` label.
    requests: BTreeMap<String, f64>,
}

/// `None` if Prometheus cannot tell which Jobs ran. The notes then say why.
pub(super) async fn read(server: &Server, notes: &mut Vec<String>) -> Result<Option<Vec<Job>>, String> {
    let starts = server.metric(START, JOB).await?;
    if starts.is_empty() {
        notes.push(format!("No Job is replayed. If any ran: {}.", missing(&[START])));
        return Ok(None);
    }
    let of_jobs = server.selector(POD_OWNER, &[r#"owner_kind="Job""#]);
    let of_pods = |selector: String| format!("{selector} and on ({}) {of_jobs}", with_exported(&POD));
    let of_metric = |metric| of_pods(server.selector(metric, &[]));
    let is_running = format!("{} == 1", server.selector(POD_PHASE, &[r#"phase="Running""#]));

    let parallelism = server.metric(PARALLELISM, JOB).await?;
    let owners = server.query(POD_OWNER, &of_jobs, ["namespace", "owner_name", "pod"]).await?;
    let pod_starts = server.query(POD_START, &of_metric(POD_START), POD).await?;
    let pod_ends = server.query(POD_END, &of_metric(POD_END), POD).await?;
    let running = server.query(POD_PHASE, &of_pods(is_running), POD).await?;
    let requests = server.query(REQUESTS, &of_metric(REQUESTS), ["namespace", "pod", "container", "resource"]).await?;
    let cron_jobs = server.selector("kube_job_owner", &[r#"owner_kind="CronJob""#]);
    let cron_jobs = server.query("kube_job_owner", &cron_jobs, ["namespace", "job_name", "owner_name"]).await?;

    let mut absent = Vec::new();
    for (metric, is_empty) in [
        (PARALLELISM, parallelism.is_empty()),
        (POD_OWNER, owners.is_empty()),
        (POD_START, pod_starts.is_empty()),
        (POD_PHASE, running.is_empty() && pod_ends.is_empty()),
        (REQUESTS, requests.is_empty()),
    ] {
        // Other pods may have the metric, though those of Jobs do not.
        if is_empty && server.metric(metric, []).await?.is_empty() {
            absent.push(metric);
        }
    }
    if !absent.is_empty() {
        notes.push(format!("No Job is replayed: {}.", missing(&absent)));
        return Ok(None);
    }

    let window = server.window;
    let (mut jobs, mut podless) = (Vec::new(), BTreeSet::new());
    for (key @ [namespace, name], series) in &starts {
        let mut times = Vec::from_iter(series.iter().map(|span| span.value));
        times.dedup();
        for (run, &start) in times.iter().enumerate() {
            // The clocks of the kubelet and the Job controller differ, so a pod may seem to start before its Job.
            let from = if run == 0 { f64::MIN } else { start };
            let period = from..times.get(run + 1).copied().unwrap_or(f64::MAX);
            let reported = series.iter().filter(|span| span.value == start).map(|span| span.points.end).max();
            let spans = parallelism.get(key).into_iter().flatten();
            let parallelism = spans.take_while(|span| Some(span.points.start) < reported).last();
            let mut job = Job {
                namespace: namespace.clone(),
                name: name.clone(),
                run,
                cron_job: under(&cron_jobs, key).next().map(|([.., owner], _)| owner.clone()),
                at: Duration::try_from_secs_f64(start - window.start as f64).unwrap_or_default(),
                parallelism: parallelism.map_or(1, |span| span.value as usize).max(1),
                seconds: Vec::new(),
                requests: BTreeMap::new(),
            };
            for ([.., pod], _) in under(&owners, key) {
                let pod = [namespace.clone(), pod.clone()];
                if let Some(start) = pod_starts.get(&pod).and_then(last).filter(|start| period.contains(start)) {
                    job.seconds.extend(run_time(window, start, pod_ends.get(&pod), running.get(&pod)));
                    job.request(under(&requests, &pod));
                }
            }
            if job.seconds.is_empty() && !job.at.is_zero() {
                podless.insert(format!("{namespace}/{name}"));
            }
            jobs.extend(Some(job).filter(|job| !job.seconds.is_empty() && job.at < window.length));
        }
    }
    if !podless.is_empty() {
        let (number, names) = (count(podless.len(), "Job"), abridged(podless.iter(), 5));
        notes.push(format!("Not replayed, since Prometheus saw no pod run: {number} ({names})."));
    }
    Ok(Some(jobs))
}

fn last(series: &Series) -> Option<f64> {
    series.last().map(|span| span.value)
}

/// The rows whose first two labels are `prefix`.
fn under<'a, const N: usize>(
    table: &'a Table<N>,
    prefix: &'a [String; 2],
) -> impl Iterator<Item = (&'a [String; N], &'a Series)> {
    let first: [String; N] = std::array::from_fn(|index| prefix.get(index).cloned().unwrap_or_default());
    table.range(first..).take_while(move |(key, _)| key.starts_with(prefix))
}

/// The seconds for which a pod held room on a node within the window, if it did.
fn run_time(window: Window, start: f64, completion: Option<&Series>, running: Option<&Series>) -> Option<f64> {
    // A pod that was deleted, or still runs, has no completion time. One whose sidecar runs on has one too early.
    let last_running = running.and_then(|series| series.last()).map(|span| span.points.end);
    let end = match (completion.and_then(last), last_running) {
        (Some(end), _) if completion?.last()?.points.end > last_running.unwrap_or(0) => end,
        (_, point) => window.time(point?) as f64,
    };
    let (first, last) = (window.start as f64, window.start as f64 + window.length.as_secs_f64());
    (end > first && start < last).then(|| (end.min(last) - start.max(first)).max(1.0))
}

impl Job {
    fn request<'a>(&mut self, containers: impl Iterator<Item = (&'a [String; 4], &'a Series)>) {
        let mut sums = BTreeMap::<_, f64>::new();
        for ([.., resource], series) in containers {
            *sums.entry(resource).or_default() += last(series).unwrap_or_default();
        }
        for (resource, sum) in sums {
            let most = self.requests.entry(resource.clone()).or_default();
            *most = most.max(sum);
        }
    }
}

/// One run of a Job. A CronJob may have thousands, so they share their template.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) at: Duration,
    namespace: String,
    name: String,
    parallelism: usize,
    completions: usize,
    mean_seconds: f64,
    template: Rc<Value>,
}

impl Run {
    pub(super) fn event(self) -> Event {
        let Self { at, namespace, name, parallelism, completions, mean_seconds, template } = self;
        let mut template = Rc::unwrap_or_clone(template);
        template["metadata"]["annotations"][Action::RUN_TIME] = format!("{mean_seconds:.0}s").into();
        let spec = json!({"parallelism": parallelism, "completions": completions, "ttlSecondsAfterFinished": 0, "template": template});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": namespace, "name": name}, "spec": spec});
        Event { at, action: Action::Apply(job), origin: format!("Job {namespace}/{name} from Prometheus") }
    }
}

/// Replaces the input's Jobs, and their pods, with runs. Such a Job lends its pod template to the runs that have its
/// name, or its CronJob.
pub(super) fn replay(
    jobs: &[Job],
    objects: &mut BTreeMap<ObjectKey, Value>,
    cloud: &Cloud,
    notes: &mut Vec<String>,
) -> Vec<Run> {
    let mut templates = BTreeMap::new();
    for (_, job) in objects.iter().filter(|(key, job)| key.kind == Kind::Job && job["spec"]["template"].is_object()) {
        let ([namespace, name], template) = (name_of(job), &job["spec"]["template"]);
        let cron_job = owner(job, "CronJob").map(|name| ("CronJob", [namespace.clone(), name.to_owned()]));
        templates.extend(cron_job.into_iter().chain([("Job", [namespace, name])]).map(|key| (key, template)));
    }
    let types = cloud.catalogs.values().chain([&cloud.default_catalog]).flat_map(|catalog| &catalog.types);
    let resources = BTreeSet::from_iter(types.flat_map(|it| it.capacity.iter()).map(|(name, _)| &**name));
    // kube-state-metrics writes nvidia.com/gpu as nvidia_com_gpu.
    let resources = resources.into_iter().map(|it| (it.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), it));
    let resources = BTreeMap::from_iter(resources);

    let (mut runs, mut shared, mut unknown, mut bare) = (Vec::new(), BTreeMap::new(), BTreeSet::new(), 0);
    for job in jobs {
        let find = |kind, name: &String| templates.get(&(kind, [job.namespace.clone(), name.clone()]));
        let lent = find("Job", &job.name).or_else(|| find("CronJob", job.cron_job.as_ref()?));
        let mut requests = BTreeMap::new();
        for (label, amount) in &job.requests {
            match resources.get(label) {
                Some(&"cpu") => drop(requests.insert("cpu", format!("{:.0}m", amount * 1000.0))),
                Some(name) => drop(requests.insert(name, format!("{amount:.0}"))),
                None => unknown.extend(lent.is_none().then_some(label)),
            }
        }
        bare += usize::from(lent.is_none());
        let spec = lent.map_or_else(|| pod_spec(&requests), |template| template["spec"].clone());
        let mut labels = lent.and_then(|it| it["metadata"]["labels"].as_object()).cloned().unwrap_or_default();
        // The API server wrote these for the lender.
        labels
            .retain(|key, _| !matches!(key.trim_start_matches("batch.kubernetes.io/"), "controller-uid" | "job-name"));
        let annotations = lent.and_then(|it| it["metadata"]["annotations"].as_object());
        let template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
        runs.push(Run {
            at: job.at,
            namespace: job.namespace.clone(),
            name: if job.run == 0 { job.name.clone() } else { format!("{}-run-{}", job.name, job.run + 1) },
            parallelism: job.parallelism.min(job.seconds.len()),
            completions: job.seconds.len(),
            mean_seconds: job.seconds.iter().sum::<f64>() / job.seconds.len() as f64,
            template: shared.entry(template.to_string()).or_insert_with(|| Rc::new(template)).clone(),
        });
    }
    if bare > 0 {
        notes.push(format!(
            "The pods of {} have only their requests: Prometheus knows no selectors or tolerations. A Job in the \
             input lends its template to those of its name or CronJob.",
            count(bare, "replayed Job")
        ));
    }
    if !unknown.is_empty() {
        notes.push(format!(
            "Jobs' requests for {} are left out: no instance type has any.",
            abridged(unknown.iter(), 5)
        ));
    }
    objects.retain(|key, object| key.kind != Kind::Job && (key.kind != Kind::Pod || owner(object, "Job").is_none()));
    runs
}

fn owner<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["kind"] == kind)?["name"].as_str()
}

fn pod_spec(requests: &BTreeMap<&str, String>) -> Value {
    let limits = BTreeMap::from_iter(requests.iter().filter(|(name, _)| name.contains('/')));
    // As the ExtendedResourceToleration admission plugin adds them.
    let tolerations = limits.keys().map(|name| json!({"key": name, "operator": "Exists", "effect": "NoSchedule"}));
    json!({
        "restartPolicy": "Never",
        "tolerations": Vec::from_iter(tolerations),
        "containers": [{"name": "job", "image": "job", "resources": {"requests": requests, "limits": limits}}],
    })
}
