fn main() -> std::process::ExitCode {
    karpenter_convert::run()
}
