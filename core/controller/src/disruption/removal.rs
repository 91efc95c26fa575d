//! Deleting a claim that is to go. `termination` takes it from there.

use joiner_model::{DisruptionReason, Text};

use super::Disruption;
use crate::deletions::end_grace_period;
use crate::message::{Command, DeletionCause, Job, Signal, Step};
use crate::objects::is_deleting;
use crate::outbox::Outbox;
use crate::view::View;

impl Disruption {
    pub(super) fn order_removal(&mut self, view: &View, out: &mut Outbox, claim: &Text, reason: DisruptionReason) {
        if view.index.claim(claim).is_some() && self.removals.insert(claim.clone(), reason) != Some(reason) {
            out.restart(Job::DeleteClaim(claim.clone()));
        }
    }

    pub(crate) fn delete_claim(&self, view: &View, name: &Text) -> Step {
        let Some((claim, &reason)) = view.index.claim(name).zip(self.removals.get(name)) else { return Step::Idle };
        let commands = [
            (!is_deleting(&**claim)).then(|| Command::DeleteClaim(claim.clone(), DeletionCause::Disrupted(reason))),
            end_grace_period(claim, view.now).filter(|_| reason == DisruptionReason::Unhealthy),
            Some(Command::Signal(Signal::RemovalDone(name.clone()))),
        ];
        Command::InOrder(commands.into_iter().flatten().collect()).into()
    }

    pub(crate) fn note_removal_done(&mut self, claim: &str) {
        self.removals.remove(claim);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    #[test]
    fn a_repair_sets_its_deadline_only_after_the_deletion_and_until_that_is_written() {
        let (mut driver, job) = (Driver::for_test(), Job::DeleteClaim("sick".into()));
        driver.claim("sick", &["Launched"], json!({}));
        driver.disruption.order_removal(&driver.view, &mut driver.out, &"sick".into(), DisruptionReason::Unhealthy);
        assert_eq!(driver.writes(job.clone()), ["delete claim sick", "annotate claim sick"]);
        driver.claim("sick", &["Launched"], json!({"metadata": {"deletionTimestamp": driver.view.now}}));
        assert_eq!(driver.writes(job), ["annotate claim sick"]);
    }
}
