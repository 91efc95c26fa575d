//! Clusters that cannot be read. Those that can are tested on a real control plane, in the `joiner-test` package.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::Folder;

pub(crate) fn with_kubeconfig(listener: &TcpListener) -> Folder {
    with_user(listener, &json!({}))
}

fn with_user(listener: &TcpListener, user: &Value) -> Folder {
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = format!(
        "current-context: test\nclusters: [{{name: test, cluster: {{server: '{server}'}}}}]\n\
         contexts: [{{name: test, context: {{cluster: test, user: me}}}}]\nusers: [{{name: me, user: {user}}}]\n"
    );
    let folder = Folder::new();
    folder.write(".kube/config", config);
    folder
}

#[test]
fn with_no_kubeconfig_it_points_to_the_other_way() {
    Folder::new().run(&[]).assert_refused(&["no cluster to read", "-f"]);
    Folder::new().run(&["--kubeconfig", "absent"]).assert_refused(&["no cluster to read", "absent"]);
}

#[test]
fn a_namespace_is_said_not_to_narrow_a_report() {
    Folder::new().run(&["-n", "shop"]).assert_refused(&["warning: --namespace", "covers every namespace"]);
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let run = Folder::new().write("config", "users:\n- user: {token: hunter2}}\n").run(&["--kubeconfig", "config"]);
    run.assert_refused(&["no cluster to read"]);
    assert!(!run.err.contains("hunter2"), "{}", run.err);
}

#[test]
fn a_credential_plugin_that_fails_is_named_and_not_quoted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        ("/no/such/aws", "", "`/no/such/aws` cannot be run"),
        ("/bin/sh", "echo hunter2; exit 7", "`/bin/sh` failed (exit status: 7); log in again"),
        ("/bin/sh", "echo hunter2", "`/bin/sh` printed no ExecCredential"),
    ];
    for (command, script, words) in cases {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", script]});
        let run = with_user(&listener, &json!({"exec": exec})).run(&[]);
        run.assert_refused(&["cannot log in to the cluster at http://127.0.0.1:", words]);
        assert!(!run.err.contains("hunter2"), "{}", run.err);
    }
}

#[test]
fn an_unknown_context_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    with_kubeconfig(&listener).run(&["--context", "staging"]).assert_refused(&["staging", "--context"]);
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    with_kubeconfig(&listener)
        .run(&["--request-timeout", "200ms"])
        .assert_refused(&["cannot list pods of the cluster at http://127.0.0.1:", "no answer in 200ms"]);
}

#[test]
fn a_server_that_hangs_up_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = with_kubeconfig(&listener);
    let server = std::thread::spawn(move || drop(listener.accept()));
    folder.run(&[]).assert_refused(&["cannot list pods of the cluster at http://127.0.0.1:", "check the network"]);
    server.join().unwrap();
}
