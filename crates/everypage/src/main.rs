//! The `everypage` command: a thin layer over the library.

mod cli;

fn main() -> std::process::ExitCode {
    reuse_freed_pages();
    // After a panic, what was committed is as safe as after any failure, and scripts know only four codes.
    std::panic::catch_unwind(cli::main).unwrap_or(everypage::Exit::Failed).code().into()
}

/// By default glibc gives each reply's buffer back to the kernel, which must then clear it again for the next.
fn reuse_freed_pages() {
    // SAFETY: these calls only set two thresholds, and no other thread exists yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
}
