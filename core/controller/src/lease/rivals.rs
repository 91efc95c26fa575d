//! Leases of our name that we do not compete for: those of other namespaces, or all if leader election is off. Two
//! controllers that lead at once both launch and delete nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use joiner_cloud::Runtime;
use joiner_model::SignedDuration;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::{CALL_DEADLINE, RETRY, duration, holder};
use crate::client::censor;

/// How often a leader checks for a rival.
const PERIOD: Duration = Duration::from_secs(5);
/// A lease whose `renewTime` is older than this is not waited for. If its holder's clock is wrong, we see it renew.
const LONG_EXPIRED: SignedDuration = SignedDuration::from_mins(1);
/// A lease that is never renewed must not stop us for good, whatever duration it states.
const LONGEST_TERM: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub struct Rival {
    namespace: String,
    holder: String,
    /// We have seen it renew the lease. Otherwise it may have died just before we first looked.
    is_renewing: bool,
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} leads from namespace {}", self.holder, self.namespace)
    }
}

pub(crate) struct Rivals {
    api: Api<Lease>,
    runtime: Runtime,
    name: String,
    own_namespace: Option<String>,
    /// By namespace.
    seen: BTreeMap<String, Seen>,
    is_refusal_logged: bool,
}

struct Seen {
    spec: LeaseSpec,
    expires: Instant,
    is_renewing: bool,
}

impl Rivals {
    pub(crate) fn new(client: Client, runtime: Runtime, own_namespace: Option<&str>, name: &str) -> Self {
        let own_namespace = own_namespace.map(Into::into);
        Self {
            api: Api::all(client),
            runtime,
            name: name.into(),
            own_namespace,
            seen: BTreeMap::new(),
            is_refusal_logged: false,
        }
    }

    pub(crate) async fn until_none(&mut self) {
        let mut is_logged = false;
        while let Some(rival) = self.find().await {
            if !std::mem::replace(&mut is_logged, true) {
                tracing::warn!(lease = self.name, "{rival}; waiting until it stops, since both would act on the nodes");
            }
            sleep(RETRY.mul_f64(0.5 + self.runtime.rng().f64())).await;
        }
    }

    pub(crate) async fn until_one(&mut self) -> Rival {
        loop {
            sleep(PERIOD).await;
            if let Some(rival) = self.find().await.filter(|rival| rival.is_renewing) {
                return rival;
            }
        }
    }

    /// Waits to see a holder renew its lease, or all fail to.
    pub(crate) async fn any_is_alive(&mut self) -> bool {
        loop {
            match self.find().await {
                Some(rival) if !rival.is_renewing => sleep(RETRY).await,
                found => return found.is_some(),
            }
        }
    }

    /// A holder whose lease has not expired. Asks until the server answers.
    pub(crate) async fn find(&mut self) -> Option<Rival> {
        let params = ListParams::default().fields(&format!("metadata.name={}", self.name));
        loop {
            let problem = match timeout(CALL_DEADLINE, self.api.list(&params)).await {
                Ok(Ok(leases)) => return self.note(leases.items),
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                    if !std::mem::replace(&mut self.is_refusal_logged, true) {
                        let error = status.message;
                        tracing::warn!(error, "cannot look for another leader; allow listing leases");
                    }
                    return None;
                }
                Ok(Err(error)) => censor(error).to_string(),
                Err(elapsed) => elapsed.to_string(),
            };
            tracing::error!(lease = self.name, error = problem, "cannot look for another leader");
            sleep(RETRY).await;
        }
    }

    fn note(&mut self, leases: Vec<Lease>) -> Option<Rival> {
        let (mut before, now) = (std::mem::take(&mut self.seen), Instant::now());
        let foreign = leases.into_iter().filter(|lease| lease.metadata.namespace != self.own_namespace);
        for (namespace, spec) in foreign.filter_map(|lease| lease.metadata.namespace.zip(lease.spec)) {
            let is_recent =
                spec.renew_time.as_ref().is_some_and(|at| self.runtime.now().duration_since(at.0) < LONG_EXPIRED);
            let seen = match before.remove(&namespace) {
                Some(seen) if seen.spec == spec => seen,
                None if !is_recent => Seen { spec, expires: now, is_renewing: false },
                old => {
                    let is_renewing = old.is_some_and(|old| holder(&old.spec) == holder(&spec));
                    Seen { expires: now + duration(&spec).min(LONGEST_TERM), spec, is_renewing }
                }
            };
            self.seen.insert(namespace, seen);
        }
        let held = self.seen.iter().filter(|(_, seen)| now < seen.expires).filter_map(|(namespace, seen)| {
            Some(Rival {
                namespace: namespace.clone(),
                holder: holder(&seen.spec)?.into(),
                is_renewing: seen.is_renewing,
            })
        });
        held.max_by_key(|rival| rival.is_renewing)
    }
}
