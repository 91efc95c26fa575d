//! The server that the controller takes for AWS. It records each call, applies the IAM policy and the test's faults,
//! answers what moto cannot, and passes the rest on.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::account::Account;
use super::call::{Call, Reply};
use super::fleet::{Fleets, Launch};
use super::paging::{self, Pages};
use super::{market, wire};

/// What happens to each call of an action, until it is healed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Throttled,
    /// The account's bucket of instances is empty. A fleet then succeeds, with an error for each override.
    InstancesThrottled,
    /// The call waits to be healed.
    Stalled,
    Denied,
    /// The call takes effect, and then the connection closes.
    ReplyLost,
    /// It succeeds with nothing in the reply, and has no effect.
    Empty,
    /// A listing fails after its first page.
    CutShort,
    /// A listing ignores its filters.
    Unfiltered,
}

pub(crate) type Veto = Box<dyn Fn(&Value, &Value) -> Option<&'static str> + Send>;

/// What a test may read and set.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) calls: Vec<Call>,
    pub(crate) launches: Vec<Launch>,
    /// What real AWS would have refused, and what kept an instance from joining. A test fails if there is any.
    pub(crate) objections: Vec<String>,
    /// By the action's name in a policy.
    pub(crate) faults: HashMap<&'static str, Fault>,
    /// How the names of the instance types that have run out begin.
    pub(crate) sold_out: Vec<&'static str>,
    /// Whether the quota for spot is used up, for all but `g4dn.xlarge`, which has another.
    pub(crate) is_over_spot_quota: bool,
    /// The control plane's, such as `1.34`.
    pub(crate) kubernetes_version: String,
    /// Subnets besides the account's own, with their zones.
    pub(crate) more_subnets: HashMap<String, &'static str>,
    /// A further policy: the error code, if any, for a dry run of RunInstances and its `launchTemplateData`.
    pub(crate) vetoes_dry_run: Option<Veto>,
    /// The launches from this one on have not reached EC2's other calls yet.
    pub(crate) unseen_from: Option<usize>,
    /// Has every instance look a day old, so that none is spared for its youth.
    pub(crate) instances_are_old: bool,
    /// Not only those for sale. All 1400 take moto several seconds.
    pub(crate) describes_every_type: bool,
    /// The outputs of the actions that moto lacks, by name. They are empty unless set.
    pub(crate) canned: HashMap<&'static str, Value>,
    /// What a person may do, besides what the controller's policy allows.
    pub(crate) also_allowed: Vec<&'static str>,
    pages: Pages,
}

impl State {
    pub(super) fn object(&mut self, objection: String) {
        // The test runner shows this if the test fails, which it may do first in a wait.
        eprintln!("{objection}");
        self.objections.push(objection);
    }
}

pub(super) struct Proxy {
    pub(super) moto: SocketAddr,
    pub(super) account: Account,
    /// Held while a fleet launches, so that a repeat of its token waits for it.
    pub(super) fleets: tokio::sync::Mutex<Fleets>,
    state: Mutex<State>,
}

impl Proxy {
    pub(super) fn new(moto: SocketAddr, account: Account) -> Self {
        Self { moto, account, fleets: Default::default(), state: Mutex::default() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A call of our own, straight to moto.
    pub(super) async fn ask(&self, name: &str, input: Value) -> Result<Value> {
        Call::ask(self.moto, name, input).await
    }

    /// Refuses a call that a correct client never makes.
    pub(super) fn object(&self, call: &Call, code: &str, why: &str) -> Reply {
        self.state().object(format!("{}: {why}, in {}", call.name(), call.input));
        call.invalid(code, why)
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let proxy = self.clone();
            let service = service_fn(move |request| {
                let proxy = proxy.clone();
                async move {
                    let call = Call::read(request).await?;
                    // In a task of its own, because a call takes effect even if the caller dies.
                    let reply = tokio::spawn(async move { proxy.receive(call).await }).await?;
                    anyhow::Ok(reply.context("the reply is lost")?.into_response())
                }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn receive(&self, call: Call) -> Option<Reply> {
        let fault = self.state().faults.get(call.name().as_str()).copied();
        self.state().calls.push(call.clone());
        while self.state().faults.get(call.name().as_str()) == Some(&Fault::Stalled) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let reply = self.answer(call.clone(), fault).await;
        let reply = reply.unwrap_or_else(|error| self.object(&call, "InvalidRequest", &format!("{error:#}")));
        if !reply.status.is_success() && !call.is_dry_run() {
            eprintln!("{} -> {} {:.300}", call.name(), reply.status, reply.body.replace('\n', ""));
        }
        (fault != Some(Fault::ReplyLost)).then_some(reply)
    }

    async fn answer(&self, mut call: Call, fault: Option<Fault>) -> Result<Reply> {
        let is_ec2 = call.service == "ec2";
        match fault {
            Some(Fault::Throttled) if is_ec2 => {
                return Ok(call.error(StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded", "slow down"));
            }
            Some(Fault::Throttled) => return Ok(call.invalid("ThrottlingException", "slow down")),
            Some(Fault::Denied) => {
                let code = if is_ec2 { "UnauthorizedOperation" } else { "AccessDenied" };
                return Ok(call.error(StatusCode::FORBIDDEN, code, &format!("not authorized for {}", call.name())));
            }
            Some(Fault::Empty) => return Ok(call.reply(&json!({}))),
            Some(Fault::CutShort) if paging::token(&call).is_some() => {
                return Ok(call.error(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", "try again"));
            }
            Some(Fault::Unfiltered) => call.input["Filter"] = Value::Null,
            _ => {}
        }
        if let Some(token) = paging::token(&call) {
            return self.state().pages.get(token).context("the token is none of ours");
        }
        if let Some(access) = self.refused_access(&call).await? {
            return Ok(self.object(&call, "UnauthorizedOperation", &format!("the policy refuses {access:?}")));
        }
        if let Err(why) = paging::take_page_size(&mut call) {
            return Ok(self.object(&call, "InvalidParameterValue", &why));
        }
        match self.emulate(&mut call).await? {
            Answer::Reply(reply) => Ok(reply),
            Answer::Output(output) => Ok(self.state().pages.split(&call, output)),
        }
    }

    async fn emulate(&self, call: &mut Call) -> Result<Answer> {
        if let Some(id) = self.state().unseen_in(call) {
            return Ok(Answer::Reply(call.invalid("InvalidInstanceID.NotFound", &format!("'{id}' does not exist"))));
        }
        let sold = market::TYPES.map(|(name, _)| name);
        match call.action.as_str() {
            "CreateFleet" => return self.create_fleet(call).await.map(Answer::Reply),
            "RunInstances" if self.state().vetoes_dry_run.is_some() => {
                let template = self.template_data(&call.input["LaunchTemplate"]).await?;
                if let Some(code) = self.state().vetoes_dry_run.as_ref().and_then(|veto| veto(&call.input, &template)) {
                    return Ok(Answer::Reply(call.invalid(code, "not here")));
                }
            }
            "GetParameter" if wire::text(&call.input["Name"]).starts_with("/aws/") => {
                return Ok(Answer::Reply(market::get_parameter(call, &self.state().kubernetes_version)));
            }
            "GetProducts" => return Ok(Answer::Output(market::get_products(call))),
            "DescribeSpotPriceHistory" => return Ok(Answer::Output(market::spot_price_history(call))),
            "DescribeInstanceStatus" => return Ok(Answer::Output(self.state().instance_status(call)?)),
            name @ ("DescribeCapacityReservations"
            | "DescribePlacementGroups"
            | "DescribeReservedInstances"
            | "DescribeSavingsPlanRates"
            | "DescribeSavingsPlans"
            | "DescribeSpotInstanceRequests"
            | "GetManagedResource") => {
                return Ok(Answer::Output(self.state().canned.get(name).cloned().unwrap_or(json!({}))));
            }
            "DescribeInstanceTypes" if !self.state().describes_every_type => call.input["InstanceType"] = json!(sold),
            "DescribeInstanceTypeOfferings" => call.input["Filter"] = json!([{"Name": "instance-type", "Value": sold}]),
            _ => {}
        }
        let reply = call.send(self.moto).await?;
        anyhow::ensure!(!reply.status.is_server_error(), "moto failed");
        let is_listing = call.action.starts_with("List") || (call.service == "ec2" && call.action.starts_with("Desc"));
        match reply.output() {
            Ok(mut output) if is_listing => {
                if call.action == "DescribeInstances" {
                    self.state().amend_instances(&mut output);
                }
                Ok(Answer::Output(output))
            }
            _ => Ok(Answer::Reply(reply)),
        }
    }
}

enum Answer {
    Reply(Reply),
    /// Still to be split into pages.
    Output(Value),
}
