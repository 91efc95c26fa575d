//! What the log must not hold, even at the level `debug`.

use anyhow::{Context, Result};
use joiner_test::fixtures::*;
use joiner_test::{Cluster, User};
use serde_json::{Value, json};

const SECRET: &str = "hunter2";

#[tokio::test]
async fn the_log_holds_no_credential_and_nothing_that_a_pod_is_given() -> Result<()> {
    let cluster = Cluster::start().await?;
    let as_user = controller(&cluster)?.user(User::Controller);
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig_for(User::Controller))?)?;
    let token = kubeconfig["users"][0]["user"]["token"].as_str().context("no token")?;

    let controller = as_user.clone().start().await?;
    apply_default_pool(&cluster).await?;
    let container =
        json!({"name": "main", "image": "pause", "args": [SECRET], "env": [{"name": "KEY", "value": SECRET}]});
    cluster.apply_object(&deployment("web", 1, "1", json!({"containers": [container]}))).await?;
    wait_until_running(&cluster, "web", 1).await?;
    controller.terminate().await?;
    let log = controller.log();
    assert!(log.contains("launched nodeclaim") && !log.contains(SECRET) && !log.contains(token), "{log}");

    let with_plugin = |script: &str| {
        let (version, env) = ("client.authentication.k8s.io/v1", json!([{"name": "KEY", "value": SECRET}]));
        let exec = json!({"apiVersion": version, "command": "sh", "args": ["-c", script], "env": env});
        merged(kubeconfig.clone(), json!({"users": [{"name": "controller", "user": {"exec": exec}}]})).to_string()
    };
    let mut with_proxy = kubeconfig.clone();
    let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().context("no server")?;
    with_proxy["clusters"][0]["cluster"]["proxy-url"] =
        json!(server.replace("https://", &format!("ftp://me:{SECRET}@")));
    let cases = [
        (format!("users:\n- user:\n    token: {SECRET}\n   name: ["), "cannot be parsed"),
        (with_plugin("echo $KEY; exit 3"), "credential plugin failed"),
        (with_plugin("echo \"status: {token: $KEY\""), "printed no ExecCredential"),
        (with_proxy.to_string(), "protocol is not supported"),
    ];
    for (text, fix) in cases {
        let path = cluster.folder().join("broken.kubeconfig");
        std::fs::write(&path, text)?;
        let controller = as_user.clone().env("KUBECONFIG", path).may_exit().spawn().await?;
        controller.wait_for_exit().await?;
        let log = controller.log();
        assert!(log.contains(fix) && !log.contains(SECRET), "{log}");
    }
    Ok(())
}
