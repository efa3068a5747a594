use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use forkpress::Result;
use forkpress::durable::SafePoint;
use forkpress::server::{Listening, Options};

use crate::cli::text::{BOLD, Text};
use crate::cli::{Context, Report, logging, systemd};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// 0 picks a free one
    #[arg(long, default_value_t = 18080)]
    port: u16,
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    match text {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse().map_err(|_| "expected an IP address, such as 127.0.0.1"),
    }
}

impl Args {
    /// The report is printed when the server is ready, and not when it ends.
    pub fn run(self, context: &Context) -> Result<Report> {
        let layout = context.project_to_read()?.layout;
        let is_for_php = |(name, _): &(std::ffi::OsString, _)| {
            ["PATH", "LANG", "TZ", "TMPDIR", "PHPRC", "PHP_INI_SCAN_DIR"]
                .iter()
                .any(|known| name == known)
        };
        let server = Listening::start(Options {
            layout,
            address: SocketAddr::new(self.host, self.port),
            php_environment: std::env::vars_os().filter(is_for_php).collect(),
        })?;
        let ready = server.describe();
        let summary = format!(
            "Serving on port {}. `forkpress branch show NAME` gives each branch's addresses.",
            ready.port
        );
        let mut text = Text::default();
        // Others can read the journal, so the token stays out of it.
        if !logging::uses_journal() {
            text.labelled(BOLD, "Review    ", &ready.urls.review_url)
                .labelled(BOLD, "Git       ", &ready.urls.git_url)
                .labelled(BOLD, "Preview   ", &ready.urls.preview_url);
        }
        text.line(&summary);
        context.output.print(Report::new(ready, text));
        systemd::ready(&summary, server.probe());
        server.run();
        // A merge may outlast the time that the server gives its requests.
        let _safe_point = SafePoint::wait();
        std::process::exit(0)
    }
}
