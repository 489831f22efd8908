//! The `ringlab` command, with the workloads that ship with it.

fn main() -> std::process::ExitCode {
    ringlab::main(ringlab_workloads::ALL)
}
