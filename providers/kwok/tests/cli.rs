//! What the binary does before it needs a cluster.

use std::process::Command;

/// The exit status, and all that was printed.
fn run(args: &[&str], variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner-kwok"));
    command.args(args).env_clear().env("KUBECONFIG", "no-such-kubeconfig").envs(variables.iter().copied());
    let output = command.output().expect("the binary runs");
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn help_names_each_flag_with_its_variable() {
    let (status, text) = run(&["--help"], &[]);
    assert_eq!(status, Some(0));
    for expected in ["--batch-idle-duration", "BATCH_IDLE_DURATION", "INSTANCE_TYPES_FILE_PATH", "PodSteering"] {
        assert!(text.contains(expected), "{expected} is not in\n{text}");
    }
}

#[test]
fn bad_settings_stop_start_up_and_say_what_is_wrong() {
    let cases = [
        (
            "FEATURE_GATES",
            "NodeRepair=yes",
            "'NodeRepair=yes' for '--feature-gates <GATES>': write Name=true or Name=false",
        ),
        ("MIN_VALUES_POLICY", "Lax", "possible values: Strict, BestEffort"),
        ("SCHEDULER_CONFIG", "profiles: []", "profiles"),
        ("INSTANCE_TYPES_FILE_PATH", "missing.json", "missing.json: cannot read"),
    ];
    for (variable, value, expected) in cases {
        let (status, text) = run(&[], &[(variable, value)]);
        assert!(status == Some(2) && text.contains(expected), "{variable}: {status:?} {text}");
    }
}

#[test]
fn a_flag_beats_its_variable_and_an_empty_variable_is_unset() {
    let (status, text) = run(&["--log-level=error"], &[("LOG_LEVEL", "loud"), ("METRICS_PORT", "")]);
    assert!(status == Some(1) && text.starts_with(r#"{"level":"ERROR""#) && text.contains("set KUBECONFIG"), "{text}");
}
