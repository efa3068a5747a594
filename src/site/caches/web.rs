//! Runs a script in the web server's PHP, where OPcache and APCu live.
//!
//! The script lies in the site, under a random name, for as long as one request takes.

use std::path::Path;
use std::time::Duration;

use fastcgi_client::{Client, Params, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Caches;
use crate::durable::Folder;
use crate::site::php;
use crate::tree::FLUSH_PREFIX;

const CALL: &str = include_str!("call.php");
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
struct Response {
    status: String,
    body: String,
}

impl Caches<'_> {
    pub(super) fn ask_web_server<T: DeserializeOwned>(
        &self,
        script: &str,
        input: &serde_json::Value,
    ) -> Result<T, String> {
        let (folder, url) =
            self.served_folder().ok_or("no folder of the site can be written to")?;
        let program = format!("<?php{}", php::program(script, input));
        let name =
            format!("{FLUSH_PREFIX}{:016x}.php", crate::random_id().map_err(|it| it.message)?);
        let put = || {
            // A run that was killed may have left one.
            let names = folder.names()?;
            let left = names.iter().filter(|name| name.starts_with(FLUSH_PREFIX.as_bytes()));
            left.map(|name| folder.path_of(name)).try_for_each(|it| crate::durable::remove(&it))?;
            let ownership = folder.ownership()?.inherited().with_mode(0o644);
            folder.replace(name.as_bytes(), program.as_bytes(), &ownership)
        };
        put().map_err(|error| error.message)?;
        let file = folder.path_of(name.as_bytes());
        let reply = match (&self.settings.php_fpm, url) {
            (Some(socket), _) => through_pool(&self.project.join(socket), &file),
            (None, Some(url)) => self.through_http(&url, &name),
            (None, None) => Err("the site's address is not known".into()),
        };
        crate::durable::remove(&file).map_err(|error| error.message)?;
        reply
    }

    /// A folder that can be written to, and its address.
    fn served_folder(&self) -> Option<(Folder, Option<String>)> {
        let (folders, runtime) = (&self.site.plan.folders, self.site.runtime()?);
        let site_url = self.settings.url.as_ref().or(runtime.site_url.as_ref());
        let site_url = site_url.map(|url| url.trim_end_matches('/').to_owned());
        let url_of = |place: &str| {
            let below = |outer: &str| Path::new(place).strip_prefix(outer).ok()?.to_str();
            let in_content = runtime.content_url.as_ref().zip(below(&folders.content));
            let (base, rest) = site_url.as_ref().zip(below(&folders.wordpress)).or(in_content)?;
            Some(format!("{base}/{rest}").trim_end_matches('/').to_owned())
        };
        [&folders.wordpress, &folders.content, &folders.uploads].into_iter().find_map(|place| {
            let folder = Folder::open(&self.site.path_of(place).canonicalize().ok()?).ok()?;
            folder.is_writable().then(|| (folder, url_of(place)))
        })
    }

    fn through_http<T: DeserializeOwned>(&self, base: &str, name: &str) -> Result<T, String> {
        if !base.starts_with("http://") && !base.starts_with("https://") {
            return Err(format!("{base} is no web address"));
        }
        let input = json!({"url": format!("{base}/{name}"), "seconds": PATIENCE.as_secs()});
        let reply = self.php.ask::<Response>(None, CALL, &input).map_err(|error| error.message)?;
        let response = reply.answer.map_err(|why| format!("{base} cannot be reached ({why})"))?;
        let not_run = || {
            format!("{base} did not run the script ({})", php::quote(response.status.as_bytes()))
        };
        php::parse(response.body.as_bytes()).ok_or_else(not_run)?.answer
    }
}

fn through_pool<T: DeserializeOwned>(socket: &Path, script: &Path) -> Result<T, String> {
    let exchange = async {
        let stream = tokio::net::UnixStream::connect(socket).await?;
        let params = Params::default().request_method("GET").document_root("");
        let params = params.script_filename(script.to_string_lossy().into_owned());
        let request = Request::new_tokio(params, tokio::io::empty());
        let response = Client::new_tokio(stream).execute_once(request).await;
        std::io::Result::Ok(response.map_err(std::io::Error::other)?.stdout.unwrap_or_default())
    };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(PATIENCE, exchange).await })?
    };
    // On a thread of its own, since the caller may be one of a server's.
    let output = std::thread::scope(|scope| scope.spawn(run).join());
    let output = output.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let output = output.map_err(|error| format!("{}: {error}", socket.display()))?;
    let not_run =
        || format!("{} did not run the script: {}", socket.display(), php::quote(&output));
    php::parse(&output).ok_or_else(not_run)?.answer
}
