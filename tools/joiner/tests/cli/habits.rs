//! What users of kubectl expect.

use std::process::Command;

use crate::support::{Folder, Run, WEB, assert_mentions};

#[test]
fn colour_is_for_terminals_and_no_color_always_wins() {
    let folder = Folder::new();
    folder.write("in.yaml", WEB.replace("image:", "imgae:"));
    let coloured = |variables: &[&str]| {
        let mut command = folder.command(&["-f", "in.yaml", "--instance-types-file-path", "types.json"]);
        let run =
            Run::from(command.env("TERM", "xterm").envs(variables.iter().map(|name| (name, "1"))).output().unwrap());
        [run.out, run.err].map(|text| text.contains('\x1b'))
    };
    assert_eq!(coloured(&[]), [false, false]);
    assert_eq!(coloured(&["CLICOLOR_FORCE"]), [true, true]);
    assert_eq!(coloured(&["CLICOLOR_FORCE", "NO_COLOR"]), [false, false]);
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let script = Folder::new().joiner(&["completion", "bash"]);
    let complete = |words: &str| {
        let ask = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _joiner joiner ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}; echo ${COMPREPLY[*]}";
        let program = format!("{}\nCOMP_WORDS=({words}); {ask}", script.text());
        Run::from(Command::new("bash").args(["-c", &program]).output().unwrap()).out
    };
    assert_eq!([complete("joiner sav"), complete("joiner explain --cont")], ["savings\n", "--context\n"]);
}

#[cfg(unix)]
#[test]
fn as_a_plugin_it_goes_by_kubectls_name() {
    use std::os::unix::process::CommandExt;
    let run = Run::from(Folder::new().program(&["explain", "--help"]).arg0("/bin/kubectl-joiner").output().unwrap());
    assert_mentions(run.text(), &["Usage: kubectl joiner explain"]);
}

#[test]
fn every_command_ends_quietly_on_a_closed_pipe() {
    let folder = Folder::new();
    folder.write("in.yaml", WEB);
    let input = ["-f", "in.yaml", "--instance-types-file-path", "types.json"];
    let reading = [&["savings"][..], &["snapshot"], &["explain", "pod/web-0"]].map(|own| [own, &input].concat());
    for arguments in reading.iter().chain([&vec!["completion", "zsh"]]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::from(folder.program(arguments).stdout(writer).output().unwrap());
        assert_eq!((run.code, &*run.err), (Some(0), ""), "{arguments:?}");
    }
}
