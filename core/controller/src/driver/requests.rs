//! Answers to the provider, to the HTTP ports, and to start-up and shutdown.

use joiner_cloud::{CloudError, Request};
use joiner_model::keys;
use tokio::sync::oneshot::Sender;

use super::Driver;
use crate::clean_up::Cached;
use crate::events::Subject;
use crate::message::{Command, Query, Status};
use crate::metrics::Scrape;
use crate::objects::label;
use crate::view::Role;
use crate::{cluster_metrics, interruption, pools};

/// A command that the provider waits for, and where to tell it the outcome.
pub(super) type Awaited = (Command, Sender<Result<bool, CloudError>>);

/// The asker may have given up.
fn reply<T>(to: Sender<T>, answer: T) {
    let _ = to.send(answer);
}

impl Driver {
    pub(super) fn answer_provider(&mut self, request: Request) -> Option<Awaited> {
        let Self { view, out, .. } = self;
        let index = &view.index;
        match request {
            // Dropped, so the provider asks again.
            Request::Claims { .. } | Request::UsesSpot(_) if !view.runs_jobs() => {}
            Request::Claims { may_be_stale: false, .. }
            | Request::Pools(_)
            | Request::Overlays(_)
            | Request::Node(..)
                if !view.may_act() => {}

            Request::Claims { reply: to, .. } => reply(to, index.claims().cloned().collect()),
            Request::Pools(to) => reply(to, index.pools().cloned().collect()),
            Request::Overlays(to) => {
                reply(to, index.overlays().filter(|(_, verdict)| verdict.is_ok()).map(|(it, _)| it.clone()).collect())
            }
            Request::Node(name, to) => reply(to, index.node(&name).cloned()),
            Request::UsesSpot(to) => {
                let has_spot = index.claims().any(|claim| label(&**claim, keys::CAPACITY_TYPE) == keys::SPOT);
                reply(to, has_spot || index.pools().any(|pool| pools::allows_spot(pool)));
            }
            Request::Repairable(broken, to) => reply(to, interruption::repairable(view, out, broken)),
            Request::Interrupt { claim, uid, interruption, reply: to } => {
                let Some(claim) = index.claim(&claim).filter(|claim| claim.metadata.uid == uid).cloned() else {
                    reply(to, Ok(true));
                    return None;
                };
                // Before the deletion, which starts a plan.
                if let Some(duration) = interruption.avoid_offering_for {
                    view.classes.avoid_offering_of(view.now, claim.clone(), duration);
                }
                match interruption::remove(view, &claim, interruption) {
                    Some(command) => return Some((command, to)),
                    None => reply(to, Ok(false)),
                }
            }
            Request::Publish(object, reason, message) => _ = out.publish(Subject::from(&*object), reason, message),
            Request::PublishOnNodeAndClaim(claim, reason, message) => {
                out.publish_on_both(index, &claim, reason, message)
            }
            Request::Avoid(shortages, duration) => view.classes.avoid_for(view.now, shortages, duration),
            Request::RefreshCatalog(class) => view.classes.refresh_soon(out, &class),
            Request::SpotNotices(outcome) => self.pools.note_spot_notices(view, out, outcome),
        }
        None
    }

    pub(super) fn answer(&self, query: Query) {
        let view = &self.view;
        match query {
            Query::Status(to) => {
                let (unsynced_kinds, running_commands) = (view.watches.unsynced(), self.queue.running());
                reply(to, Status { is_leading: view.is_leading(), unsynced_kinds, running_commands });
            }
            Query::Scrape(to) => reply(to, self.scrape()),
            Query::CleanUp(to) => reply(to, Cached::of(&view.index)),
            Query::Versions(kind, to) => reply(to, self.versions(kind)),
        }
    }

    fn scrape(&self) -> Scrape {
        let mut scrape = cluster_metrics::scrape(&self.view);
        self.queue.scrape(&mut scrape, self.view.is_leading());
        if self.view.role == Role::Shadow {
            self.shadow.scrape(&mut scrape);
        } else if self.view.is_leading() {
            self.disruption.keep_reasons.scrape(&self.view, &mut scrape);
            self.pools.scrape(&mut scrape);
        }
        scrape
    }
}
