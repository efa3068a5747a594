use std::os::unix::fs::PermissionsExt;

use super::client::Server;
use crate::support::{Project, WORDPRESS};

const REFS: &str = "GET /site.git/info/refs?service=git-upload-pack";
const MERGE: &str = "POST /_forkpress/merge";

#[test]
fn branch_show_gives_the_addresses_only_while_serving() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let (shown, token) = (project.ok("branch show work"), server.token.clone());
    assert_eq!(
        shown["git_url"],
        format!("http://forkpress:{token}@127.0.0.1:{}/site.git", server.port)
    );
    assert_eq!(shown["preview_url"], format!("http://work.wp.localhost:{}/", server.port));
    project.run("serve --port 0").error(1, "ALREADY_SERVING");
    Project::branched(WORDPRESS)
        .run(&format!("serve --port {}", server.port))
        .error(1, "CANNOT_LISTEN");
    drop(server);
    assert_eq!(project.ok("branch show work").get("git_url"), None);
    assert_eq!(Server::start(&project).token, token);
    let mode = project.path(".forkpress/serve/token").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    project.write(".forkpress/serve/token", "");
    project.run("serve --port 0").error(1, "INVALID_TOKEN");
}

#[test]
fn git_and_the_review_page_need_the_token_and_a_known_host() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let bearer = format!("Authorization: Bearer {}", server.token);
    for line in [
        REFS,
        "POST /site.git/git-receive-pack",
        "GET /_forkpress/",
        "GET /_forkpress/?token=",
        MERGE,
    ] {
        assert_eq!(server.send("localhost", &[line], "").status, 401, "{line}");
        assert_eq!(server.send("localhost", &[line, "Authorization: Bearer no"], "").status, 401);
        for host in [
            "other.example",
            "localhost.example",
            "xwp.localhost",
            "a..wp.localhost",
            "a@localhost",
        ] {
            assert_eq!(server.send(host, &[line, &bearer], "").status, 403, "{host} {line}");
        }
    }
    assert_eq!(server.send("wp.localhost", &[REFS, &bearer], "").status, 200);
    assert_eq!(
        server.send("wp.localhost", &[REFS, &bearer, "Sec-Fetch-Site: same-origin"], "").status,
        403
    );
    let moved = server.send("wp.localhost", &["GET /_forkpress/", &bearer], "");
    assert_eq!(moved.header("location"), format!("http://127.0.0.1:{}/_forkpress/", server.port));
}

#[test]
fn no_other_origin_can_use_a_browsers_cookie() {
    let project = Project::branched(WORDPRESS);
    project.write("work/a", "");
    let server = Server::start(&project);
    let first =
        server.send("127.0.0.1", &[&format!("GET /_forkpress/?token={}", server.token)], "");
    let cookie = format!("Cookie: {}", first.header("set-cookie").split_once(';').unwrap().0);
    assert!(!cookie.contains(&server.token) && !first.body.contains(&server.token));
    let merge = |header: &str| {
        server.send("127.0.0.1", &[MERGE, &cookie, header], "source=work&target=main").status
    };
    let preview = format!("http://wp.localhost:{}", server.port);
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", &preview] {
        assert_eq!(merge(&format!("Origin: {origin}")), 403, "{origin}");
    }
    assert_eq!(merge("Accept: */*"), 401);
    assert_eq!(
        server
            .send("127.0.0.1", &["GET /_forkpress/merge?source=work&target=main", &cookie], "")
            .status,
        404
    );
    assert!(!project.has("main/a"));
    assert_eq!(merge(&format!("Origin: http://127.0.0.1:{}", server.port)), 303);
    assert!(project.has("main/a"));
}

#[test]
fn a_body_that_is_too_large_is_refused_unread_and_nonsense_is_an_error() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    server.checkout();
    let bearer = format!("Authorization: Bearer {}", server.token);
    for (host, line) in [
        ("localhost", "POST /site.git/git-receive-pack"),
        ("localhost", "POST /site.git/git-upload-pack"),
        ("localhost", MERGE),
        ("wp.localhost", "POST /"),
    ] {
        assert_eq!(
            server.send(host, &[line, &bearer, "Content-Length: 3000000000"], "").status,
            413,
            "{line}"
        );
    }
    for body in ["", "zzzz", "ffffshort", "0009a b c0000"] {
        assert_eq!(
            server.with_token("POST /site.git/git-receive-pack", body).status,
            400,
            "{body}"
        );
    }
    assert_eq!(server.with_token("POST /_forkpress/undo", "run=x").status, 400);
}

#[test]
fn a_proxys_names_are_served_and_printed() {
    let project = Project::branched(WORDPRESS);
    project.write("work/a.txt", "of work");
    project.configure("[serve]\npublic_host = 'a.site.example'\npreview_host = 'site.example'");
    project.run("serve").error(1, "INVALID_CONFIG");
    project.configure("[serve]\npublic_host = 'review.example'\npreview_host = 'preview.example'");
    let server = Server::start(&project);
    assert_eq!(
        server.git_url,
        format!("https://forkpress:{}@review.example/site.git", server.token)
    );
    assert_eq!(project.ok("branch show work")["preview_url"], "https://work.preview.example/");
    assert_eq!(server.send("work.preview.example", &["GET /a.txt"], "").body, "of work");
    let reply =
        server.send("review.example", &[&format!("GET /_forkpress/?token={}", server.token)], "");
    assert!(reply.header("set-cookie").ends_with("; Secure"));

    project.sql(
        "work",
        "UPDATE wp_posts SET post_content = 'https://work.preview.example/a' WHERE ID = 1",
    );
    project.merge();
    assert_eq!(
        project.select("main", "SELECT post_content FROM wp_posts WHERE ID = 1"),
        ["https://site.example/a"]
    );
}
