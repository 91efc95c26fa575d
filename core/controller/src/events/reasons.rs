//! The reason of every event that the controller publishes, but for those named after a condition.

use joiner_cloud::EventReason as Reason;

macro_rules! reasons {
    ($($name:ident = $reason:expr;)*) => {
        $(pub(crate) const $name: Reason = $reason;)*
        #[cfg(test)]
        const ALL: &[Reason] = &[$($name),*];
    };
}

reasons! {
    NOMINATED = Reason::normal("Nominated");
    FAILED_SCHEDULING = Reason::warning("FailedScheduling").muted_minutes(5);
    NO_TYPES = Reason::warning("NoCompatibleInstanceTypes").muted_minutes(1);
    FAILED_CREATE = Reason::warning("FailedCreate");
    BACK_OFF = Reason::warning("LaunchBackOff").muted_minutes(1);
    NOT_BOUND = Reason::warning("NotBound");
    GANG_ROLLED_BACK = Reason::warning("GangRolledBack");
    STEERING_REFUSED = Reason::warning("SteeringRefused");
    SETTING_IGNORED = Reason::warning("SettingIgnored").muted_minutes(60);
    SPOT_UNPROTECTED = Reason::warning("SpotUnprotected").muted_minutes(60);
    DRIFT_HALTED = Reason::warning("DriftHalted").muted_minutes(15);
    HASH_KEPT = Reason::warning("HashKept").muted_minutes(60);

    NO_CAPACITY = Reason::warning("InsufficientCapacityError");
    CLASS_NOT_READY = Reason::warning("NodeClassNotReady");
    DAEMON_NOT_READY = Reason::warning("DaemonSetNotReady");
    TAINT_MISSING = Reason::warning("UnregisteredTaintMissing");
    INCONSISTENT = Reason::warning("FailedConsistencyCheck").muted_minutes(10);

    // `disruption::keep_reasons` mutes these two itself, so that a new reason to keep a node gets through.
    BLOCKED = Reason::normal("DisruptionBlocked").muted_minutes(0);
    UNCONSOLIDATABLE = Reason::normal("Unconsolidatable").muted_minutes(0);
    POOL_BLOCKED = Reason::normal("DisruptionBlocked").muted_minutes(1);
    REPAIR_BLOCKED = Reason::warning("NodeRepairBlocked").muted_minutes(15);
    CANDIDATE = Reason::normal("ConsolidationCandidate");
    REJECTED = Reason::normal("ConsolidationRejected");
    APPROVED = Reason::normal("ConsolidationApproved");
    LAUNCHING = Reason::normal("DisruptionLaunching");
    WAITING = Reason::normal("DisruptionWaitingReadiness");
    ROLLED_BACK = Reason::warning("DisruptionRolledBack");
    TERMINATING = Reason::normal("DisruptionTerminating");
    NEVER_INITIALIZED = Reason::warning("NeverInitialized");
    INTERRUPTED = Reason::warning("TerminatingOnInterruption");

    PROTECTED_UNTIL = Reason::normal("DoNotDisruptUntil");
    PROTECTION_ELAPSED = Reason::normal("DoNotDisruptGracePeriodElapsed");
    INVALID_PROTECTION = Reason::warning("InvalidDoNotDisruptAnnotation");
    EVICTED = Reason::normal("Evicted");
    SURGE_FAILED = Reason::warning("SurgeFailed");
    DISRUPTED = Reason::normal("Disrupted");
    FAILED_DRAINING = Reason::warning("FailedDraining");
    EXPIRING = Reason::warning("TerminationGracePeriodExpiring");
    AWAITING_VOLUMES = Reason::normal("AwaitingVolumeDetachment");
    FAILED_TERMINATING = Reason::warning("FailedTerminating");
    FINALIZED = Reason::normal("Finalized");
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reason that nothing publishes is dead code, which the lints refuse.
    #[test]
    fn every_reason_that_alerts_written_for_karpenter_select_on_is_here() {
        let normal = "Nominated Evicted Disrupted DoNotDisruptUntil DoNotDisruptGracePeriodElapsed DisruptionBlocked
            Unconsolidatable DisruptionTerminating ConsolidationCandidate ConsolidationRejected ConsolidationApproved
            DisruptionLaunching DisruptionWaitingReadiness AwaitingVolumeDetachment Finalized";
        let warnings = "FailedScheduling InvalidDoNotDisruptAnnotation TerminationGracePeriodExpiring
            InsufficientCapacityError UnregisteredTaintMissing FailedConsistencyCheck FailedDraining NodeRepairBlocked
            NoCompatibleInstanceTypes TerminatingOnInterruption";
        for (names, is_warning) in [(normal, false), (warnings, true)] {
            for name in names.split_whitespace() {
                assert!(ALL.iter().any(|it| (it.name, it.is_warning) == (name, is_warning)), "{name}");
            }
        }
    }
}
