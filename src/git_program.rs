//! Names the `git` program, in one place, so that a packager's patch can pin it to a path.

/// The program that `serve` runs for Git's HTTP protocol. A bare name is looked up on `PATH`.
pub const GIT_PROGRAM: &str = "git";
