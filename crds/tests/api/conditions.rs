use jiff::Timestamp;
use joiner_crds::{
    CapacityBuffer,
    ConditionStatus::{self, False, True, Unknown},
    Conditioned, NodeClaim,
    condition::{DRIFTED, INITIALIZED, LAUNCHED, PROVISIONING, READY, REGISTERED},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

fn new_claim() -> NodeClaim {
    let mut claim = NodeClaim::default();
    claim.metadata.generation = Some(1);
    claim.metadata.creation_timestamp = Some(Time(at(100)));
    claim
}

fn ready_claim() -> NodeClaim {
    let mut claim = new_claim();
    for type_ in [LAUNCHED, REGISTERED, INITIALIZED] {
        claim.set_true(type_, at(200));
    }
    claim
}

fn read<'a>(claim: &'a NodeClaim, type_: &str) -> (ConditionStatus, &'a str, &'a str, i64) {
    let condition = claim.condition(type_).expect("the condition is set");
    (condition.status, &condition.reason, &condition.message, condition.last_transition_time.0.as_second())
}

#[test]
fn ready_and_its_inputs_start_unknown_at_creation() {
    let mut claim = new_claim();
    assert!(claim.initialize_conditions(at(150)));
    assert!(!claim.initialize_conditions(at(160)));
    for type_ in [READY, LAUNCHED, REGISTERED, INITIALIZED] {
        assert_eq!(read(&claim, type_), (Unknown, "AwaitingReconciliation", "not yet reconciled", 100));
    }
}

#[test]
fn ready_sums_up_its_inputs() {
    let mut claim = new_claim();
    claim.set_true(LAUNCHED, at(110));
    assert_eq!(read(&claim, LAUNCHED), (True, "Launched", "", 110));
    assert_eq!(read(&claim, READY), (Unknown, "ReconcilingDependents", "Registered=Unknown, Initialized=Unknown", 100));
    claim.set_condition(REGISTERED, False, "MultipleNodesFound", "two nodes", at(120));
    assert_eq!(read(&claim, READY), (False, "UnhealthyDependents", "Registered=False, Initialized=Unknown", 120));
    assert_eq!(read(&ready_claim(), READY), (True, "Ready", "", 200));
}

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let mut claim = ready_claim();
    assert!(!claim.set_true(LAUNCHED, at(300)));
    assert!(claim.set_condition(LAUNCHED, True, "Other", "", at(300)));
    assert_eq!(read(&claim, LAUNCHED), (True, "Other", "", 200));
}

#[test]
fn a_verdict_on_an_older_generation_does_not_count() {
    let mut claim = ready_claim();
    claim.set_condition(REGISTERED, False, "MultipleNodesFound", "", at(250));
    claim.metadata.generation = Some(2);
    claim.set_true(LAUNCHED, at(300));
    assert_eq!(read(&claim, READY), (Unknown, "ReconcilingDependents", "Registered=False, Initialized=True", 300));
}

#[test]
fn deletion_alone_leaves_ready_true() {
    let mut claim = ready_claim();
    claim.metadata.generation = Some(2);
    claim.metadata.deletion_timestamp = Some(Time(at(250)));
    claim.set_true(DRIFTED, at(300));
    assert_eq!(read(&claim, READY), (True, "Ready", "", 200));
}

#[test]
fn only_conditions_outside_ready_can_be_cleared() {
    let mut claim = ready_claim();
    claim.set_true(DRIFTED, at(300));
    assert_eq!(
        [DRIFTED, DRIFTED, LAUNCHED, READY].map(|type_| claim.clear_condition(type_)),
        [true, false, false, false]
    );
    assert_eq!(claim, ready_claim());
}

#[test]
fn a_condition_is_stored_as_the_server_will_keep_it() {
    let mut buffer = CapacityBuffer::default();
    buffer.set_condition(PROVISIONING, False, "BufferEmpty", &"é".repeat(40_000), Timestamp::constant(5, 999));
    let [only] = buffer.conditions() else { panic!("a buffer has no Ready") };
    assert_eq!((only.message.chars().count(), only.last_transition_time.0), (32_768, at(5)));
}
