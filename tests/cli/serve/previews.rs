use std::fs;
use std::os::unix::fs::symlink;

use super::client::Server;
use crate::support::{DATABASE, Project, WORDPRESS};

#[test]
fn files_are_served_but_never_a_database_a_dotfile_or_source() {
    let project = Project::branched(WORDPRESS);
    project.ok("branch create My_Branch");
    project.write("My_Branch/a b.css", "a {}");
    let hidden = [
        ".env",
        "a/.git/HEAD",
        "wp-config.php",
        "wp-config.php~",
        "index.php.bak",
        "dump.sql",
        "wp-content/debug.log",
        "wp-content/uploads/a.php",
        "wp-cron.php",
    ];
    hidden.iter().for_each(|path| project.write(&format!("work/{path}"), "hidden"));
    fs::copy(project.path("main").join(DATABASE), project.path("work/copy.png")).unwrap();
    let links =
        [("db.txt", DATABASE), ("code.txt", "index.php"), ("up", ".."), ("env.txt", ".env")];
    links.iter().for_each(|(name, to)| symlink(to, project.path("work").join(name)).unwrap());
    let server = Server::start(&project);

    let reply = server.send("my_branch.wp.localhost", &["GET /a%20b.css?ver=1"], "");
    assert_eq!((reply.header("content-type"), &*reply.body), ("text/css", "a {}"));
    assert_eq!(
        server.send("my_branch.wp.localhost", &["GET /a%20b.css", "Range: bytes=2-"], "").body,
        "{}"
    );
    assert_eq!(server.send("absent.wp.localhost", &["GET /"], "").status, 404);
    let indirect = [
        DATABASE,
        "wp-content//database/%2Eht.sqlite",
        "copy.png",
        "db.txt",
        "code.txt",
        "env.txt",
        "up/My_Branch/a%20b.css",
        "../main/index.php",
        "%2e%2e%2f.forkpress/serve/token",
        "a%00",
    ];
    for path in hidden.into_iter().chain(indirect) {
        assert_eq!(
            server.send("work.wp.localhost", &[&format!("GET /{path}")], "").status,
            403,
            "{path}"
        );
    }
}

#[test]
fn uploads_behind_the_operators_link_are_served() {
    let project = Project::site(WORDPRESS);
    project.write("media/a.txt", "media");
    symlink(project.path("media"), project.path("main/wp-content/uploads")).unwrap();
    project.ok("init");
    assert_eq!(
        Server::start(&project).send("wp.localhost", &["GET /wp-content/uploads/a.txt"], "").body,
        "media"
    );
}

#[test]
fn without_php_a_preview_says_what_to_install_and_the_rest_works() {
    let project = Project::branched(WORDPRESS);
    project.configure("[serve]\nphp_cgi = 'no-such-php'");
    let server = Server::start(&project);
    let reply = server.send("work.wp.localhost", &["GET /hello/"], "");
    assert_eq!(reply.status, 503);
    assert!(reply.body.contains("apt install php-cgi"), "{}", reply.body);
    server.checkout();
    server.page("/_forkpress/");
}

#[test]
fn what_an_htaccess_denies_is_refused() {
    let project = Project::branched(WORDPRESS);
    let rules = "Deny from all\n<Files *.png>\nAllow from all\n</Files>";
    project.write("work/wp-content/uploads/paid/.htaccess", rules);
    let server = Server::start(&project);
    for (path, status) in [("paid/2026/a.zip", 403), ("paid/2026/a.png", 200), ("free/a.zip", 200)]
    {
        project.write(&format!("work/wp-content/uploads/{path}"), "bytes");
        let line = format!("GET /wp-content/uploads/{path}");
        assert_eq!(server.send("work.wp.localhost", &[&line], "").status, status, "{path}");
    }
}

#[test]
fn a_style_sheet_stays_on_the_preview_and_a_download_stays_as_it_is() {
    let project = Project::branched(WORDPRESS);
    let text = "url(http://other.wp.localhost:1/a.png)";
    let server = Server::start(&project);
    let here = format!("url(http://work.wp.localhost:{}/a.png)", server.port);
    for (name, expected) in [("a.css", here.as_str()), ("a.txt", text)] {
        project.write(&format!("work/{name}"), text);
        assert_eq!(server.send("work.wp.localhost", &[&format!("GET /{name}")], "").body, expected);
    }
}
