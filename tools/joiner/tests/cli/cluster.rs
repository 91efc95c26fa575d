//! Clusters that cannot be read. Those that can are tested on a real control plane, in the `joiner-test` package.

use std::net::TcpListener;

use crate::support::Folder;

fn with_kubeconfig(listener: &TcpListener) -> Folder {
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = format!(
        "current-context: test\nclusters: [{{name: test, cluster: {{server: '{server}'}}}}]\n\
         contexts: [{{name: test, context: {{cluster: test}}}}]\n"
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
fn a_broken_kubeconfig_is_not_quoted() {
    let run = Folder::new().write("config", "users:\n- user: {token: hunter2}}\n").run(&["--kubeconfig", "config"]);
    run.assert_refused(&["no cluster to read"]);
    assert!(!run.err.contains("hunter2"), "{}", run.err);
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
