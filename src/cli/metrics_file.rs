//! The `--metrics-file` flag.

use std::path::PathBuf;

use forkpress::audit::metrics::Metrics;

use super::Context;

#[derive(clap::Args)]
pub struct MetricsFile {
    /// Also write the result to FILE for Prometheus, whether the run succeeds or not
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

impl MetricsFile {
    /// `measure` is given `labels`, after one that names the project. Returns a warning if the file
    /// cannot be written: the command's own result must still be told.
    pub fn write(
        &self,
        context: &Context,
        labels: &[(&str, &str)],
        measure: impl FnOnce(&[(&str, &str)]) -> Metrics,
    ) -> Option<String> {
        let path = context.directory.join(self.metrics_file.as_ref()?);
        let project = context.directory.to_string_lossy();
        let written = measure(&[&[("project", &*project)], labels].concat()).write(&path);
        written.err().map(|error| format!("no metrics were written: {error}"))
    }
}
