//! The status and hash of pools, and objects that are not ours.

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::cases::*;

const HASH: &str = "karpenter.sh/nodepool-hash";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";

#[test]
fn a_pool_says_why_it_is_not_ready_migrates_its_hash_and_leaves_foreign_objects_alone() -> Result<()> {
    run(async |cluster| {
        let foreign_class = json!({"group": "example.com", "kind": "OtherNodeClass", "name": "default"});
        let foreign_spec = json!({"nodeClassRef": foreign_class, "requirements": []});
        let foreign_claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "foreign"}, "spec": foreign_spec});
        cluster.apply([pool("foreign", json!({"weight": 100, "template": {"spec": foreign_spec}})), foreign_claim])?;
        let foreign = || [Kind::NodePool, Kind::NodeClaim].map(|kind| cluster.get(kind, "foreign"));
        let before = foreign();
        let taint = json!({"key": "twice", "effect": "NoSchedule"});
        let invalid = pool("invalid", template_spec(json!({"taints": [taint], "startupTaints": [taint]})));
        let margin = annotated("joiner.sh/consolidation-margin", "10");
        cluster.apply([invalid, merged(pool("default", json!({})), margin), deployment("web", 1, "1", json!({}))])?;
        let controller = cluster.controller(&[])?;

        let pool_has = |name, type_, wanted| cluster.wait_for_condition(Kind::NodePool, name, type_, wanted);
        pool_has("invalid", "ValidationSucceeded", "False/NodePoolValidationFailed").await?;
        pool_has("default", "NodeClassReady", "False/NodeClassNotFound").await?;
        cluster.wait_for_event(Kind::Pod, "FailedScheduling", "pool default").await?;
        cluster.wait_for_event(Kind::NodePool, "SettingIgnored", "\"10\" is ignored; write a percentage").await?;
        cluster.apply([class("default")])?;
        let case = cluster.case("web").await?;
        let (type_, wanted) = ("NodeRegistrationHealthy", "True/NodeRegistrationHealthy");
        let pool = pool_has("default", type_, wanted).await?;
        let claim = case.wait_for("Ready", "True/Ready").await?;
        let stamp = |object: &Value| [HASH, HASH_VERSION].map(|key| object["metadata"]["annotations"][key].clone());
        assert_eq!((stamp(&claim), &stamp(&pool)[1]), (stamp(&pool), &json!("v3")));
        assert_eq!(claim.owners()[0]["uid"], pool.uid());

        cluster.kill(controller)?;
        let older = json!({"metadata": {"annotations": {HASH: "1", HASH_VERSION: "v2"}}});
        cluster.patch(Kind::NodeClaim, &case.claim, older.clone())?;
        cluster.patch(Kind::NodePool, "default", older)?;
        let _controller = cluster.controller(&[])?;
        let migrated = || cluster.get(Kind::NodePool, "default").filter(|it| stamp(it) == stamp(&pool));
        let migrated = cluster.wait_for_some("the pool's hash to be current again", migrated).await?;
        let claim = cluster.fetch(Kind::NodeClaim, &case.claim)?;
        assert_eq!((stamp(&claim), condition(&claim, "Drifted")), (stamp(&pool), String::new()));
        assert_eq!(condition(&migrated, type_), wanted, "a restart forgets nothing");
        assert_eq!(foreign(), before);
        Ok(())
    })
}
