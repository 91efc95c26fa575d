fn main() -> std::process::ExitCode {
    joiner::run()
}
