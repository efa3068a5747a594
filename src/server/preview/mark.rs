//! Says on each page which branch it is of. This is added outside PHP, so no page cache keeps it.

use bstr::ByteSlice;
use maud::html;

use crate::project::MAIN;

/// The editor hides the admin bar, and visitors have none.
const BADGE: &str = "position:fixed;z-index:2147483647;left:0;right:0;bottom:0;pointer-events:none;\
    text-align:center;font:600 12px/20px sans-serif;color:#fff;background:#b32d2e";

pub struct Mark {
    pub branch: String,
    /// What is saved here, visitors see.
    pub is_live: bool,
}

impl Mark {
    /// A fragment of a page stays as it is.
    pub fn put_on(&self, page: &[u8]) -> Vec<u8> {
        let lower = page.to_ascii_lowercase();
        let Some(head_end) = lower.find("</head>") else { return page.into() };
        let after_tag = |start: usize| Some(start + lower[start..].find_byte(b'>')? + 1);
        let is_main = self.branch == MAIN;
        let name = if self.is_live { format!("LIVE: {MAIN}") } else { self.branch.clone() };
        let title = match lower[..head_end].find("<title").and_then(after_tag) {
            Some(title) => (title, html! { "[" (name) "] " }),
            None => (head_end, html! { title { "[" (name) "]" } }),
        };
        let lists = ["id='wp-admin-bar-root-default'", "id=\"wp-admin-bar-root-default\""];
        let item = lists.iter().find_map(|id| after_tag(lower.find(id)?)).map(|list| {
            let colour = if is_main { "#b32d2e" } else { "#2271b1" };
            let style = format!("display:block;padding:0 10px;background:{colour}");
            let item = html! {
                li #wp-admin-bar-forkpress style=(style) {
                    span.ab-item style="color:#fff;font-weight:600" { (name) }
                }
            };
            (list, item)
        });
        let badge = is_main.then(|| {
            let end = lower.rfind("</body>").unwrap_or(page.len());
            let text = if self.is_live { ". What you save here is on the live site." } else { "" };
            (end, html! { div #forkpress-main style=(BADGE) { (name) (text) } })
        });
        let mut additions: Vec<_> = [title].into_iter().chain(item).chain(badge).collect();
        additions.sort_by_key(|(at, _)| *at);
        let mut page = page.to_vec();
        for (at, markup) in additions.into_iter().rev() {
            page.splice(at..at, markup.into_string().into_bytes());
        }
        page
    }
}
