//! Leader election on a Lease, with the timing of Kubernetes' own controllers, so that it excludes them too.

mod rivals;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use joiner_cloud::Runtime;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
pub(crate) use rivals::{Rival, Rivals};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::client::censor;
use crate::lock;
use crate::metrics::libraries::{LEADING, SLOW_RENEWALS};
use crate::write_permit::WritePermit;

/// How long others wait for a renewal before they take the lease.
const DURATION: Duration = Duration::from_secs(15);
/// How long we act on one renewal. The difference is for writes that are already on their way.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// How often a standby reads the lease. It learns of a release, and of the last renewal, this late at most.
const STANDBY_POLL: Duration = Duration::from_millis(500);
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// In a holder's identity, it tells one of our replicas from Karpenter's.
const BRAND: &str = "_joiner-";

pub(crate) struct Election {
    api: Api<Lease>,
    runtime: Runtime,
    name: String,
    identity: String,
    permit_end: Arc<Mutex<Instant>>,
    /// The lease as last read, and since when it has been so. Others' clocks are never trusted.
    seen: Option<(Lease, Instant)>,
    /// Since when there has been no lease.
    missing_since: Option<Instant>,
    /// A lease that we have created lets us act only from this time on.
    usable_from: Instant,
}

impl Election {
    pub(crate) fn new(client: Client, runtime: Runtime, namespace: &str, name: &str) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        LEADING.set(&[("name", name)], 0.0);
        SLOW_RENEWALS.add(&[("name", name)], 0.0);
        Self {
            api: Api::namespaced(client, namespace),
            name: name.into(),
            identity: format!("{host}{BRAND}{}", uuid::Uuid::from_u128(runtime.rng().u128(..))),
            runtime,
            permit_end: Arc::new(Mutex::new(Instant::now())),
            seen: None,
            missing_since: None,
            usable_from: Instant::now(),
        }
    }

    pub(crate) fn permit(&self) -> WritePermit {
        WritePermit::Until(self.permit_end.clone())
    }

    pub(crate) async fn acquire(&mut self) {
        tracing::info!(lease = self.name, "waiting for the lease");
        loop {
            let next = match self.attempt().await {
                Some(true) => break,
                Some(false) => {
                    let poll = Instant::now() + STANDBY_POLL;
                    self.expiry_of_other_holder().map_or(poll, |expiry| expiry.min(poll))
                }
                None => Instant::now() + RETRY.mul_f64(1.0 + 0.2 * self.runtime.rng().f64()),
            };
            sleep_until(next).await;
        }
        LEADING.set(&[("name", &self.name)], 1.0);
        tracing::info!(lease = self.name, identity = self.identity, "acquired the lease");
    }

    /// Renews the lease, and returns once it is lost.
    pub(crate) async fn keep(&mut self) {
        loop {
            let end = *lock(&self.permit_end);
            sleep_until(end.min(Instant::now() + RETRY)).await;
            if Instant::now() >= end {
                break;
            }
            match timeout_at(end, self.attempt()).await {
                Ok(Some(true)) => {}
                Ok(None) => SLOW_RENEWALS.inc(&[("name", &self.name)]),
                Ok(Some(false)) | Err(_) => break,
            }
        }
        *lock(&self.permit_end) = Instant::now();
    }

    /// Lets another replica take over at once.
    pub(crate) async fn release(&mut self) {
        *lock(&self.permit_end) = Instant::now();
        if Instant::now() < self.usable_from {
            return;
        }
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            {
                (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(CALL_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.name, "could not release the lease; it will expire");
        }
    }

    /// Whether another of our replicas leads. It waits to see that one renew the lease, or fail to.
    pub(crate) async fn is_led_by_peer(&mut self) -> bool {
        let mut first = None;
        loop {
            let lease = match timeout(CALL_DEADLINE, self.api.get_opt(&self.name)).await {
                Ok(Ok(Some(lease))) => lease,
                Ok(Ok(None)) => return false,
                Ok(Err(kube::Error::Api(status))) if status.code == 403 => return false,
                _ => {
                    sleep(STANDBY_POLL).await;
                    continue;
                }
            };
            let is_peer = lease.spec.as_ref().and_then(holder).is_some_and(|holder| holder.contains(BRAND));
            let has_changed = *first.get_or_insert_with(|| lease.spec.clone()) != lease.spec;
            self.note(&lease);
            let is_held = is_peer && self.expiry_of_other_holder().is_some();
            if has_changed || !is_held {
                return is_held;
            }
            sleep(STANDBY_POLL).await;
        }
    }

    fn note(&mut self, lease: &Lease) {
        if self.seen.as_ref().is_none_or(|(seen, _)| seen.spec != lease.spec) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
    }

    /// Whether the lease is ours, or `None` if there is no telling.
    async fn attempt(&mut self) -> Option<bool> {
        let started = Instant::now();
        let problem = match timeout(CALL_DEADLINE, self.take_or_renew()).await {
            Ok(Ok(ours)) => {
                let ours = ours && self.usable_from <= started;
                if ours {
                    *lock(&self.permit_end) = started + RENEW_DEADLINE;
                }
                return Some(ours);
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return None,
            Ok(Err(error)) => censor(error).to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::error!(lease = self.name, error = problem, "cannot read or write the lease");
        self.missing_since = None;
        None
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(&self.name).await? else {
            let now = Instant::now();
            if *lock(&self.permit_end) <= now {
                // A running leader gets the chance to create it again.
                if self.seen.is_some() && now < *self.missing_since.get_or_insert(now) + 2 * RETRY {
                    return Ok(false);
                }
                // It may have been deleted under a holder that we never saw, which acts until its renewal runs out.
                (self.usable_from, self.missing_since) = (now + DURATION, None);
            }
            let mut lease = Lease { spec: Some(self.held_by_us(LeaseSpec::default())), ..Lease::default() };
            lease.metadata.name = Some(self.name.clone());
            self.seen = Some((self.api.create(&PostParams::default(), &lease).await?, Instant::now()));
            return Ok(true);
        };
        self.missing_since = None;
        self.note(&lease);
        if self.expiry_of_other_holder().is_some() {
            return Ok(false);
        }
        lease.spec = Some(self.held_by_us(lease.spec.unwrap_or_default()));
        self.seen = Some((self.api.replace(&self.name, &PostParams::default(), &lease).await?, Instant::now()));
        Ok(true)
    }

    /// When the lease expires, while another replica holds it.
    fn expiry_of_other_holder(&self) -> Option<Instant> {
        let (Lease { spec: Some(spec), .. }, since) = self.seen.as_ref()? else { return None };
        holder(spec).filter(|holder| *holder != self.identity)?;
        Some(*since + duration(spec)).filter(|end| Instant::now() < *end)
    }

    fn held_by_us(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(self.runtime.now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(DURATION.as_secs() as i32), ..spec }
    }
}

fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn duration(spec: &LeaseSpec) -> Duration {
    spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map_or(DURATION, Duration::from_secs)
}
