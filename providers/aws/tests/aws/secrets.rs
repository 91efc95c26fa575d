//! What the log must not hold, even at the level `debug`.

use anyhow::Result;
use joiner_test::fixtures::*;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn the_log_holds_no_credential_and_no_user_data() -> Result<()> {
    let world = World::start().await?;
    let secrets = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let controller = secrets.iter().fold(world.controller(), |it, name| it.env(name, "hunter2")).start().await?;
    // Of three alignments, one has the secret's Base64 as it is alone.
    let script = "#!/bin/sh\nexport A=hunter2 B=hunter2 C=hunter2";
    let broken = format!("Content-Type: multipart/mixed; boundary=B\n\n--B\n{}\n--B--", &script[10..]);
    let classes = [("default", script), ("broken", &broken)].map(|(it, own)| ec2_class(it, json!({"userData": own})));
    apply_all(&world.cluster, classes).await?;
    world.apply_case("web", json!({})).await?;
    wait_until_running(&world.cluster, "web", 1).await?;
    let refused =
        wait_for_condition(&world.cluster, "EC2NodeClass", "broken", "ValidationSucceeded", "False/InvalidUserData");
    let said = [refused.await?["status"].to_string(), json!(world.cluster.list("Event").await?).to_string()];

    assert!(controller.log().contains("created a launch template"), "{}", controller.log());
    for text in said.into_iter().chain([controller.log()]) {
        assert!(!text.contains("hunter2") && !text.contains("aHVudGVy"), "{text}");
    }
    Ok(())
}
