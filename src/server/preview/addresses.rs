//! Translates between a site's own addresses and a preview's.
//!
//! A preview works as a reverse proxy does: WordPress is asked under the live site's name, and its
//! answer is translated. So no preview address gets into a database, a cache or a generated file.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::super::access::{Host, Preview};
use super::origins::{self, Url, is_below, usual};

/// What a site says of itself. See `addresses()` in `router.php`.
#[derive(Default, Deserialize)]
pub struct Addresses {
    pub home: String,
    /// The URLs of its folders, by their names in [`crate::tree::Folders`].
    pub folders: BTreeMap<String, String>,
    /// What else its content may call the front page.
    pub aliases: Vec<String>,
    /// The hosts of a network's sites. Empty for a single site.
    pub domains: Vec<String>,
}

/// The hosts of a site. Each has a label, which comes before the branch in its preview's name. The
/// front page's is empty, and that of `shop.example.com` in the network `example.com` is `shop`.
#[derive(Default)]
pub struct Hosts {
    origins: HashMap<String, String>,
    /// By authority: the label, and the paths there that are this site's.
    labels: HashMap<String, (String, Vec<String>)>,
}

impl Hosts {
    pub fn new(addresses: &Addresses) -> Self {
        let mut hosts = Self::default();
        let Some(home) = Url::parse(&addresses.home) else { return hosts };
        let parent = format!(".{}", home.host_and_port().0.trim_start_matches("www."));
        let sites = addresses.domains.iter().map(|it| Url { authority: usual(it), ..home });
        let folders = addresses.folders.values().filter_map(|url| Url::parse(url));
        for url in [home].into_iter().chain(sites).chain(folders) {
            let host = url.host_and_port().0;
            let label = match host.strip_suffix(&parent) {
                _ if url.authority.eq_ignore_ascii_case(home.authority) => "",
                label => label.unwrap_or(host),
            };
            let label = label.to_ascii_lowercase();
            hosts.origins.entry(label.clone()).or_insert_with(|| url.origin());
            hosts.note(url.authority, label, url.path);
        }
        let aliases = addresses.aliases.iter().filter_map(|url| Url::parse(url));
        for url in aliases.chain([home]) {
            let bare = url.authority.trim_start_matches("www.");
            hosts.note(bare, String::new(), url.path);
            hosts.note(&format!("www.{bare}"), String::new(), url.path);
        }
        hosts
    }

    fn note(&mut self, authority: &str, label: String, path: &str) {
        let entry = self.labels.entry(authority.to_ascii_lowercase());
        entry.or_insert((label, Vec::new())).1.push(path.into());
    }

    /// The live address that a preview with this label stands for.
    pub fn live(&self, label: &str) -> Option<Url<'_>> {
        Url::parse(self.origins.get(label)?)
    }
}

/// For one request.
pub struct Translation<'a> {
    pub hosts: &'a Hosts,
    pub host: &'a Host,
    pub preview: &'a Preview,
}

impl Translation<'_> {
    /// Also makes the address of any other preview, on any port, this one's.
    pub fn outward<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        origins::replace(text, |found| {
            let own = self.hosts.labels.get(&found.authority());
            let own = own.filter(|(_, paths)| paths.iter().any(|path| is_below(found.rest, path)));
            let label =
                own.map(|(label, _)| label.clone()).or_else(|| self.label_of(&found.host))?;
            Some(self.host.sibling(self.preview, &label))
        })
    }

    pub fn inward<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        origins::replace(text, |found| {
            Some(self.hosts.live(&self.label_of(&found.host)?)?.origin())
        })
    }

    fn label_of(&self, host: &str) -> Option<String> {
        Preview::named(host, Some(&self.preview.domain)).map(|other| other.site)
    }

    /// The site's calls to itself, and the links in its mail, go by these.
    pub fn origins(&self) -> BTreeMap<&str, String> {
        let labels = ["", &self.preview.site].into_iter();
        let pair = |label| {
            Some((self.hosts.origins.get(label)?.as_str(), self.host.sibling(self.preview, label)))
        };
        labels.filter_map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(home: &str, outward: bool, text: &str) -> String {
        let domains = vec!["shop.example.com".into(), "other.net".into()];
        let hosts = Hosts::new(&Addresses { home: home.into(), domains, ..Addresses::default() });
        let server = ([127, 0, 0, 1], 81).into();
        let host = Host::named("a.wp.localhost:81", &Default::default(), server).unwrap();
        let preview = host.preview.as_ref().unwrap();
        let translation = Translation { hosts: &hosts, host: &host, preview };
        let text = text.as_bytes();
        let new = if outward { translation.outward(text) } else { translation.inward(text) };
        String::from_utf8(new.into()).unwrap()
    }

    #[test]
    fn each_spelling_goes_there_and_back() {
        for (live, preview) in [
            ("https://example.com/a.", "http://a.wp.localhost:81/a."),
            ("See https://example.com.", "See http://a.wp.localhost:81."),
            ("url(//example.com/a)", "url(//a.wp.localhost:81/a)"),
            (r"https:\/\/example.com\/", r"http:\/\/a.wp.localhost:81\/"),
            (r"https:\\\/\\\/example.com", r"http:\\\/\\\/a.wp.localhost:81"),
            ("https%3A%2F%2Fexample.com%2F", "http%3A%2F%2Fa.wp.localhost%3A81%2F"),
            ("%252F%252Fexample.com", "%252F%252Fa.wp.localhost%253A81"),
            ("https%3A%5C%2F%5C%2Fexample.com", "http%3A%5C%2F%5C%2Fa.wp.localhost%3A81"),
            ("https:&#x2F;&#x2F;example.com", "http:&#x2F;&#x2F;a.wp.localhost:81"),
            ("https://shop.example.com/", "http://shop.a.wp.localhost:81/"),
            ("https://other.net/", "http://other.net.a.wp.localhost:81/"),
        ] {
            assert_eq!(translate("https://example.com", true, live), preview);
            assert_eq!(translate("https://example.com", false, preview), live);
        }
    }

    #[test]
    fn other_names_of_the_site_lead_to_the_preview_and_strangers_stay() {
        let outward = |text| translate("https://example.com/blog", true, text);
        for own in ["http://WWW.example.com:80", "http://b.wp.localhost:9", "http://wp.localhost"] {
            let link = format!("{own}/blog/");
            let new = translate("https://example.com/blog", true, &link);
            assert_eq!(new, "http://a.wp.localhost:81/blog/");
        }
        for other in [
            "https://example.com/blogs",
            "https://example.com/",
            "https://example.com:8443/blog",
            "https://example.com.au/blog",
            "https://cdn.example.com/blog",
            "ann@example.com",
        ] {
            assert_eq!(outward(other), other);
        }
    }
}
