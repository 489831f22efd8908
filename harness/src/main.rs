//! The `ringlab` command, with the workloads that ship with it.

#[global_allocator]
static ALLOCATOR: ringlab_engine::CountingAllocator = ringlab_engine::CountingAllocator;

fn main() -> std::process::ExitCode {
    ringlab::main(ringlab::BUILT_IN)
}
