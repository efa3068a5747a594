//! Keeps each branch's view for a moment, so that PHP is not asked for it at every request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use super::super::Server;
use super::addresses::{Addresses, Hosts};
use super::request::ask_addresses;
use super::view::View;
use crate::error::IoContext;
use crate::{Code, Error, Result};

/// Long enough for one page and its files to share a view.
const LIFETIME: Duration = Duration::from_secs(2);

type Slot = Arc<OnceCell<(Instant, Arc<View>)>>;

#[derive(Default)]
pub struct Views(Mutex<HashMap<String, Slot>>);

/// `label` is the branch's name in lower case.
pub async fn view_of(server: &Arc<Server>, label: &str) -> Result<Arc<View>> {
    let label = label.to_owned();
    let branch = server.blocking(move |server| branch_called(server, &label)).await?;
    let slot = {
        let mut slots = crate::lock(&server.views.0);
        slots.retain(|_, slot| slot.get().is_none_or(|(made, _)| made.elapsed() < LIFETIME));
        Arc::clone(slots.entry(branch.clone()).or_default())
    };
    let make = async || {
        let mut view = server.blocking(move |server| View::find(server, branch)).await?;
        let home = view.live_home.clone().unwrap_or_default();
        let asked = ask_addresses(server, &view).await;
        view.addresses = asked.unwrap_or(Addresses { home, ..Addresses::default() });
        view.addresses.aliases.extend(view.live_home.clone());
        view.hosts = Hosts::new(&view.addresses);
        Ok::<_, Error>((Instant::now(), Arc::new(view)))
    };
    Ok(Arc::clone(&slot.get_or_try_init(make).await?.1))
}

/// Reads the branch list and not the metadata, since this is done for every request.
fn branch_called(server: &Server, label: &str) -> Result<String> {
    let list = server.layout.branch_list();
    let list = std::fs::read_to_string(&list).at("read", &list)?;
    let branch = list.lines().find(|name| name.eq_ignore_ascii_case(label));
    branch.filter(|name| server.layout.branch(name).exists()).map(String::from).ok_or_else(|| {
        Error::failed(Code::NotFound, format!("there is no branch called {label}"))
            .hint("see `forkpress branch list`")
    })
}
