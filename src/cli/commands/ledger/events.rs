use forkpress::Result;
use forkpress::ledger::{Audit, Event};

use super::{home, open, show};
use crate::cli::text::{BAD, GOOD, Text, count};
use crate::cli::{Context, Report};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List events, the oldest first
    List {
        /// Start after this event
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        after_seq: i64,
        /// The most events to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Check the event chain, and every table against it; exit 5 on damage
    Audit {
        /// A `head_hash` from an earlier audit, which must still be in the chain
        #[arg(long, value_name = "HASH")]
        known_head: Option<String>,
        /// Taken for foremerge's scripts; the audit streams, and needs no pages
        #[arg(long = "page-size", hide = true)]
        _page_size: Option<u32>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::List { after_seq, limit } => {
                show::list(open(context)?.events(after_seq, limit)?, "events", table)
            }
            Self::Audit { known_head, .. } => {
                let audit = Audit::of(&home(context)?, known_head.as_deref())?;
                let mut text = Text::default();
                for finding in &audit.findings {
                    text.labelled(BAD, &finding.subject, format_args!(": {}", finding.message));
                }
                if audit.valid {
                    let events = count(audit.events_verified as usize, "event");
                    let head = audit.head_hash.as_deref().unwrap_or("none");
                    text.labelled(GOOD, "Valid", format_args!(": {events}, head {head}"));
                }
                Ok(Report::new(&audit, text)?.with_error(audit.error()))
            }
        }
    }
}

fn table(text: &mut Text, events: &[Event]) {
    let rows = events.iter().map(|event| {
        let time = event.created_at.parse().map_or_else(|_| event.created_at.clone(), show::time);
        [event.seq.to_string(), time, event.event_type.clone(), event.entity_id.clone()]
    });
    text.table(["SEQ", "TIME", "EVENT", "SUBJECT"], rows);
}
