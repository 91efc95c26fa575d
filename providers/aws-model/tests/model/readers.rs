//! Reads user data as a node would, with parsers that share no code with its writer.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

pub(crate) const SHELL: &str = "text/x-shellscript";
pub(crate) const NODE_CONFIG: &str = "application/node.eks.aws";
pub(crate) const WINDOWS_SCRIPT: &str = "Start-EKSBootstrap.ps1\"";

fn pipe(program: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(program);
    let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(program);
    child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("it reads its input");
    let output = child.wait_with_output().expect(program);
    assert!(output.status.success(), "{program} refuses:\n{input}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Each part's type and decoded body, from Python's `email`, which cloud-init uses.
pub(crate) fn mime_parts(text: &str) -> Vec<(String, String)> {
    let program = "import email, json, sys
message = email.message_from_bytes(sys.stdin.buffer.read())
assert message.is_multipart() and not any(part.defects for part in message.walk())
parts = [part for part in message.walk() if not part.is_multipart()]
json.dump([[part.get_content_type(), part.get_payload(decode=True).decode()] for part in parts], sys.stdout)";
    serde_json::from_str(&pipe("python3", &["-I", "-S", "-c", program], text)).expect("a list of pairs")
}

/// Bash parses the script, and does not run it.
pub(crate) fn assert_is_bash(script: &str) {
    pipe("bash", &["-n"], script);
}

/// The words after `program`. On our last line, quotes mean the same to PowerShell as to a POSIX shell.
pub(crate) fn arguments(script: &str, program: &str) -> Vec<String> {
    let (_, call) = script.trim_end_matches("</powershell>").rsplit_once(program).expect("a call");
    shlex::split(call).expect("balanced quotes")
}

pub(crate) fn option<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    arguments.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str())
}

/// As Kubernetes' tools read YAML, to which a bare `on` is true.
pub(crate) fn node_config(yaml: &str) -> Value {
    let mut found = Value::Null;
    let read = joiner_manifests::read_text("user data", yaml.to_owned(), &mut |object| {
        found = object.value;
        Ok(())
    });
    assert_eq!((read, &found["kind"]), (Ok(()), &"NodeConfig".into()));
    found["spec"].take()
}

pub(crate) fn settings(text: &str) -> Value {
    toml::from_str::<Value>(text).expect("TOML")["settings"].take()
}
