//! Reads from `.htaccess` files whether Apache would refuse a file. Nothing else in them has effect.

use regex_lite::RegexBuilder;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Access {
    Denied,
    /// For some addresses, or after a login.
    Limited,
    Granted,
}

/// One `.htaccess` on the way to a file.
pub struct Level {
    pub text: String,
    /// The file's path from that folder.
    pub rest: String,
    /// The folder is the whole site or its admin, where a login guards it and not a download.
    pub is_entrance: bool,
}

/// `levels` begin with the outermost. `url` is the path that was asked for.
pub fn refuses(levels: &[Level], url: &str) -> bool {
    let mut sections = [Vec::new(), Vec::new()];
    for level in levels {
        let reading = Reading::of(level, url);
        if reading.is_forbidden {
            return true;
        }
        let is_page = level.rest.ends_with(".php");
        sections[0].push((reading.folder, level.is_entrance));
        sections[1].extend(reading.files.into_iter().map(|it| (it, level.is_entrance && is_page)));
    }
    // The last word holds, and all <Files> come after all folders. Each of Apache's two modules for
    // this can refuse.
    [Section::by_require, Section::by_order].iter().any(|module| {
        let mut verdicts = sections.iter().flatten().rev();
        match verdicts.find_map(|(section, is_entrance)| Some((module(section)?, is_entrance))) {
            Some((Access::Limited, is_entrance)) => !is_entrance,
            verdict => verdict.is_some_and(|(access, _)| access == Access::Denied),
        }
    })
}

#[derive(Default)]
struct Section {
    requirements: Vec<Access>,
    needs_all: bool,
    /// `Order allow,deny`
    denies_by_default: Option<bool>,
    allowed: Option<Access>,
    denies_all: Option<bool>,
}

impl Section {
    fn by_require(&self) -> Option<Access> {
        let is_better = |a: &Access, b: &Access| (a > b) != self.needs_all;
        self.requirements.iter().copied().reduce(|a, b| if is_better(&a, &b) { a } else { b })
    }

    fn by_order(&self) -> Option<Access> {
        let allowed = self.allowed.unwrap_or(Access::Denied);
        match (self.denies_by_default, self.denies_all) {
            (None, None) => self.allowed.map(|_| Access::Granted),
            (Some(true), Some(true)) => Some(Access::Denied),
            (Some(true), _) | (_, Some(true)) => Some(allowed),
            _ => Some(Access::Granted),
        }
    }
}

#[derive(Default)]
struct Reading {
    folder: Section,
    /// The `<Files>` that match.
    files: Vec<Section>,
    /// By a rewrite rule or a redirect.
    is_forbidden: bool,
}

impl Reading {
    fn of(level: &Level, url: &str) -> Self {
        let name = level.rest.rsplit('/').next().unwrap_or_default();
        let mut reading = Self::default();
        // For each open section: whether it applies, and whether it is a <Files>.
        let mut open: Vec<(bool, bool)> = Vec::new();
        let (mut conditions, mut has_rewritten) = (Vec::new(), false);
        let text = level.text.trim_start_matches('\u{feff}');
        for line in text.replace("\r\n", "\n").replace("\\\n", "").lines().map(str::trim) {
            let tag = line.strip_prefix('<').and_then(|line| line.strip_suffix('>'));
            let words = words(tag.unwrap_or(line));
            let [directive, arguments @ ..] = &words[..] else { continue };
            let directive = directive.to_ascii_lowercase();
            let rest = arguments.join(" ").to_ascii_lowercase();
            let applies = open.iter().all(|(applies, _)| *applies);
            let in_files = open.iter().any(|(_, is_files)| *is_files);
            let section = reading.files.last_mut().filter(|_| in_files);
            let section = section.unwrap_or(&mut reading.folder);
            let everyone = if rest == "from all" { Access::Granted } else { Access::Limited };
            match (directive.as_str(), arguments) {
                (end, _) if tag.is_some() && end.starts_with('/') => drop(open.pop()),
                ("files" | "filesmatch", [.., wanted]) if tag.is_some() => {
                    let is_regex = directive == "filesmatch" || arguments.len() > 1;
                    let regex = if is_regex { (*wanted).into() } else { from_wildcards(wanted) };
                    // What cannot be understood protects a download, but does not close the site.
                    let applies =
                        applies && matches(&regex, name, false).unwrap_or(!level.is_entrance);
                    reading.files.extend(applies.then(Section::default));
                    open.push((applies, true));
                }
                _ if tag.is_some() => {
                    section.needs_all |= applies && directive == "requireall";
                    open.push((holds(&directive, &rest), false));
                }
                _ if !applies => {}
                ("require", _) => section.requirements.extend(match rest.as_str() {
                    "all granted" => Some(Access::Granted),
                    "all denied" => Some(Access::Denied),
                    _ => (!rest.starts_with("not ")).then_some(Access::Limited),
                }),
                ("order", _) => section.denies_by_default = Some(rest.starts_with("allow")),
                ("allow", _) if section.allowed != Some(Access::Granted) => {
                    section.allowed = Some(everyone);
                }
                ("deny", _) if section.denies_all != Some(true) => {
                    section.denies_all = Some(everyone == Access::Granted);
                }
                ("redirectmatch", ["403" | "404" | "410" | "gone", regex]) => {
                    reading.is_forbidden |= matches(regex, url, false) == Some(true);
                }
                ("rewritecond", [variable, regex, flags @ ..]) => {
                    let flags = Flags::of(flags);
                    conditions.push((condition(variable, regex, &flags, url), flags.has("OR")));
                }
                ("rewriterule", [regex, _, flags @ ..]) => {
                    let flags = Flags::of(flags);
                    let is_met = |any: &[(bool, bool)]| any.iter().any(|(is_met, _)| *is_met);
                    if !has_rewritten
                        && conditions.split_inclusive(|(_, is_or)| !is_or).all(is_met)
                        && matches(regex, &level.rest, flags.has("NC")) == Some(true)
                    {
                        reading.is_forbidden |= ["F", "FORBIDDEN", "G", "R=403", "R=404"]
                            .iter()
                            .any(|it| flags.has(it));
                        has_rewritten = flags.has("L") || flags.has("END");
                    }
                    conditions.clear();
                }
                _ => {}
            }
        }
        reading
    }
}

/// Whether a section counts on Apache 2.4, for a GET.
fn holds(section: &str, arguments: &str) -> bool {
    match section {
        "ifmodule" => !arguments.starts_with('!'),
        "ifversion" => !arguments.starts_with('<'),
        "limit" => arguments.contains("get"),
        "limitexcept" => !arguments.contains("get"),
        "requireall" | "requireany" => true,
        _ => false,
    }
}

/// For a visitor without cookies, and a file that exists. Any other condition is taken as not met.
fn condition(variable: &str, regex: &str, flags: &Flags, url: &str) -> bool {
    let value = match variable {
        "%{REQUEST_URI}" | "%{REQUEST_FILENAME}" | "%{SCRIPT_FILENAME}" => url,
        "%{HTTP_COOKIE}" => "",
        _ => return false,
    };
    match regex {
        "-f" | "-s" | "!-d" => true,
        "!-f" | "!-s" | "-d" => false,
        _ => matches(regex, value, flags.has("NC")) == Some(true),
    }
}

struct Flags(String);

impl Flags {
    fn of(words: &[&str]) -> Self {
        Self(words.concat().trim_matches(['[', ']']).to_ascii_uppercase())
    }

    fn has(&self, flag: &str) -> bool {
        self.0.split(',').any(|own| own == flag)
    }
}

/// `None` for a pattern that only PCRE knows.
fn matches(regex: &str, text: &str, ignores_case: bool) -> Option<bool> {
    let (regex, is_negated) = regex.strip_prefix('!').map_or((regex, false), |rest| (rest, true));
    let regex = RegexBuilder::new(regex).case_insensitive(ignores_case).build().ok()?;
    Some(regex.is_match(text) != is_negated)
}

fn from_wildcards(wildcards: &str) -> String {
    let escaped = regex_lite::escape(wildcards).replace(r"\*", ".*").replace(r"\?", ".");
    format!("^{}$", escaped.replace(r"\[", "[").replace(r"\]", "]").replace(r"\-", "-"))
}

fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = line.chars().next().filter(|first| *first != '#') {
        let (word, rest) = match first {
            '"' | '\'' => line[1..].split_once(first).unwrap_or((&line[1..], "")),
            _ => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        words.push(word);
        line = rest.trim_start();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(texts: &[&str], is_entrance: bool) -> String {
        let is_refused = |name: &&str| {
            let level = |text: &&str| Level {
                text: text.replace(';', "\n"),
                rest: (*name).into(),
                is_entrance,
            };
            refuses(&texts.iter().map(level).collect::<Vec<_>>(), &format!("/shop/{name}"))
        };
        ["a.zip", "a.png", "a.php"].into_iter().filter(is_refused).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_usual_ways_to_deny() {
        let all = "a.zip a.png a.php";
        for (text, expected) in [
            ("deny from all", all),
            ("\u{feff}deny from all", all),
            ("# deny from all;Options -Indexes", ""),
            ("Order Allow,Deny", all),
            ("Order allow,deny;Allow from all;Deny from 192.0.2.1", ""),
            ("<IfModule mod_authz_core.c>;Require all denied;</IfModule>", all),
            ("<IfModule !mod_authz_core.c>;Deny from all;</IfModule>", ""),
            ("<Files *.php>;Deny from all;</Files>", "a.php"),
            (
                r"deny from all;<FilesMatch '\.(jpg|png)$'>;Order Allow,Deny;Allow from all;</FilesMatch>",
                "a.zip a.php",
            ),
            ("<Files ~ \"\\.zip$\">;Require valid-user;</Files>", "a.zip"),
            ("<RequireAll>;Require all granted;Require not ip 192.0.2.1;</RequireAll>", ""),
            ("<LimitExcept GET POST>;Require all denied;</LimitExcept>", ""),
            (r"RewriteRule \.ZIP$ - [NC,F]", "a.zip"),
            (r"RewriteRule \.png$ - [L];RewriteRule .* - [F]", "a.zip a.php"),
            ("RewriteCond %{QUERY_STRING} evil;RewriteRule .* - [F]", ""),
            ("RewriteCond %{HTTP_COOKIE} !logged_in;RewriteRule zip - [F]", "a.zip"),
            (r"RedirectMatch 403 ^/shop/.*\.zip$", "a.zip"),
        ] {
            assert_eq!(refused(&[text], false), expected, "{text}");
        }
    }

    #[test]
    fn an_inner_folder_has_the_last_word() {
        assert_eq!(refused(&["Require all denied", "Require all granted"], false), "");
        assert_eq!(
            refused(&["<Files a.zip>;Require all denied;</Files>", "Require all granted"], false),
            "a.zip"
        );
    }

    #[test]
    fn a_login_for_the_whole_site_does_not_close_its_preview() {
        assert_eq!(refused(&["Require valid-user"], true), "");
        assert_eq!(refused(&["<Files a.*>;Require ip 192.0.2.1;</Files>"], true), "a.zip a.png");
    }
}
