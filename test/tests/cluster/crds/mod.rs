//! The CRDs on a real API server, held against a table of verdicts and against offline admission.
//! The peer's CRDs, which are Karpenter's, must behave the same.

mod converted;
mod peer;
mod server;
mod table;

use anyhow::Result;
use joiner_crds::{
    CapacityBuffer, CapacityQuota, Commitment, EC2NodeClass, KWOKNodeClass, NodeClaim, NodeOverlay, NodePool, admit,
};
use joiner_test::Cluster;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use server::{Answer, content};

fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn offline_admission_gives_each_verdict_and_names_the_field() -> Result<()> {
    let mut faults = Vec::new();
    for mut case in table::creations()? {
        let verdict = admit(&mut case.object);
        let near = |path: &str| path.starts_with(&case.field) || case.field.starts_with(path);
        let right = match &verdict {
            Ok(_) => case.valid,
            Err(violations) => !case.valid && violations.iter().all(|violation| near(&violation.path)),
        };
        faults.extend((!right).then(|| format!("{}: {verdict:?}", case.name)));
    }
    assert_none(&faults);
    Ok(())
}

#[test]
fn the_types_hold_every_valid_spec_unchanged() -> Result<()> {
    fn through<K: Serialize + DeserializeOwned>(object: &Value) -> serde_json::Result<Value> {
        serde_json::to_value(K::deserialize(object)?)
    }
    let mut faults = Vec::new();
    for mut case in table::creations()?.into_iter().filter(|case| case.valid) {
        admit(&mut case.object).ok();
        let object = &case.object;
        let again = match object["kind"].as_str() {
            Some("NodePool") => through::<NodePool>(object),
            Some("NodeClaim") => through::<NodeClaim>(object),
            Some("NodeOverlay") => through::<NodeOverlay>(object),
            Some("CapacityBuffer") => through::<CapacityBuffer>(object),
            Some("Commitment") => through::<Commitment>(object),
            Some("CapacityQuota") => through::<CapacityQuota>(object),
            Some("EC2NodeClass") => through::<EC2NodeClass>(object),
            _ => through::<KWOKNodeClass>(object),
        };
        // A time comes back as whole seconds in UTC, and a class gains an empty spec.
        let respelt = case.name.contains("+01:00") || object.get("spec").is_none();
        let right = again.as_ref().is_ok_and(|again| respelt || again["spec"] == object["spec"]);
        faults.extend((!right).then(|| format!("{}: {again:?}", case.name)));
    }
    assert_none(&faults);
    Ok(())
}

#[tokio::test]
async fn the_api_server_agrees_with_the_tables_and_with_offline_admission() -> Result<()> {
    let ours = server::answers(Cluster::builder()).await?;
    let mut faults = wrong_verdicts("ours", &ours);
    for (mut case, answer) in table::creations()?.into_iter().zip(&ours) {
        if let (Ok(_), Ok(stored)) = (admit(&mut case.object), &answer.result)
            && content(&case.object) != *stored
        {
            faults.push(format!("{}: offline {}, server {stored}", case.name, content(&case.object)));
        }
    }
    for message in rule_messages(&serde_json::to_value(joiner_crds::all())?) {
        let broken = ours.iter().any(|answer| answer.result.as_ref().is_err_and(|refusal| refusal.contains(message)));
        faults.extend((!broken).then(|| format!("no case breaks the rule: {message}")));
    }
    println!("{} cases", ours.len());
    assert_none(&faults);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Karpenter's CRDs, in JOINER_PEER_CRDS and JOINER_PEER_AWS_CRDS"]
async fn the_crds_of_the_peer_behave_as_ours_do() -> Result<()> {
    let folder = peer::gather()?;
    let mut faults = peer::differences(folder.path())?;
    let ours = server::answers(Cluster::builder()).await?;
    let theirs = server::answers(Cluster::builder().crds_from(folder.path())).await?;
    faults.extend(wrong_verdicts("theirs", &theirs));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        if let (Ok(our_object), Ok(their_object)) = (&ours.result, &theirs.result)
            && our_object != their_object
        {
            faults.push(format!("{}: ours {our_object}, theirs {their_object}", ours.case));
        }
    }
    assert_none(&faults);
    Ok(())
}

fn wrong_verdicts(crds: &str, answers: &[Answer]) -> Vec<String> {
    let wrong = answers.iter().filter(|answer| answer.result.is_ok() != answer.should_pass);
    wrong.map(|answer| format!("{crds}: {}: {:?}", answer.case, answer.result)).collect()
}

fn rule_messages(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(rule) if rule.contains_key("rule") => value["message"].as_str().into_iter().collect(),
        Value::Object(fields) => fields.values().flat_map(rule_messages).collect(),
        Value::Array(items) => items.iter().flat_map(rule_messages).collect(),
        _ => Vec::new(),
    }
}
