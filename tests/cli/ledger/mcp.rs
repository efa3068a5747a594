//! `forkpress mcp`, driven by the official SDK's client.

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::TokioChildProcess;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::fleet::{Fleet, LONG, eventually, id};

pub struct Client {
    service: RunningService<RoleClient, ()>,
    runtime: Runtime,
}

impl Client {
    pub fn connect(command: std::process::Command) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let service = runtime.block_on(async {
            ().serve(TokioChildProcess::new(tokio::process::Command::from(command)).unwrap()).await
        });
        Self { service: service.unwrap(), runtime }
    }

    /// The structured content, and whether it is an error. None if the protocol refused the call.
    pub fn call(&self, tool: &'static str, arguments: Value) -> Option<(Value, bool)> {
        let request =
            CallToolRequestParams::new(tool).with_arguments(arguments.as_object()?.clone());
        let result = self.runtime.block_on(self.service.call_tool(request)).ok()?;
        Some((result.structured_content.unwrap(), result.is_error == Some(true)))
    }

    #[track_caller]
    pub fn ok(&self, tool: &'static str, arguments: Value) -> Value {
        let (content, is_error) = self.call(tool, arguments).unwrap();
        assert!(content.is_object() && !is_error, "{tool}: {content}");
        content
    }

    #[track_caller]
    pub fn refused(&self, tool: &'static str, arguments: Value, code: &str) {
        let (content, is_error) = self.call(tool, arguments).unwrap();
        assert!(is_error && content["error"]["code"] == code, "{tool}: {content}");
    }

    pub fn close(self) {
        self.runtime.block_on(self.service.cancel()).unwrap();
    }
}

#[test]
fn a_worker_climbs_the_whole_ladder() {
    let fleet = Fleet::repository();
    let mut command = fleet.command("mcp --check");
    command.arg("unit=grep two src/lib.rs");
    let client = Client::connect(command);
    let agent = id(&client.ok("register_agent", json!({"name": "a"})));
    let scopes = json!(["file:docs", {"kind": "file", "key": "src", "operation": "replace"}]);
    let published = client.ok(
        "publish_intent",
        json!({"agent_id": agent, "task": "t", "summary": "s", "scopes": scopes}),
    );
    let intent = id(&published["intent"]);
    for tool in ["claim_work", "release_work", "claim_work", "start_work"] {
        client.ok(tool, json!({"agent_id": agent, "intent_id": intent}));
    }
    fleet.commit("", "src/lib.rs", "two\n");
    let changeset = id(&client
        .ok("publish_changeset", json!({"agent_id": agent, "intent_id": intent, "summary": "s"})));
    client.refused(
        "run_verification",
        json!({"changeset_id": changeset, "check": "true"}),
        "NOT_FOUND",
    );
    client.refused(
        "accept_changeset",
        json!({"changeset_id": changeset, "allow_unverified": true}),
        "INVALID_INPUT",
    );
    assert_eq!(
        client.ok("run_verification", json!({"changeset_id": changeset, "check": "unit"}))["passed"],
        true
    );
    client.ok("accept_changeset", json!({"changeset_id": changeset}));
    client.ok("record_commit", json!({"changeset_id": changeset, "git_ref": "main"}));
    assert_eq!(client.ok("query_work", json!({}))["work"][0]["intent"]["status"], "COMMITTED");
    assert_eq!(client.ok("status", json!({}))["changesets"], fleet.ok("status")["changesets"]);
    client.close();
    fleet.audit();
}

#[test]
fn an_operators_powers_are_not_offered() {
    let fleet = Fleet::repository();
    fleet.intent(&fleet.agent("a"), "file:x");
    let conflict = id(&fleet.publish(&fleet.agent("b"), "file:x")["conflicts"][0]);
    let client = Client::connect(fleet.command("mcp"));
    for tool in client.runtime.block_on(client.service.list_all_tools()).unwrap() {
        assert_eq!(tool.input_schema["type"], "object", "{}", tool.name);
        assert!(!tool.name.contains("reap") && tool.name != "release_changeset");
    }
    assert_eq!(client.call("reap", json!({})), None);
    let request = json!({"conflict_id": conflict, "agent_id": fleet.agent("c"), "resolution": "r", "rationale": "w"});
    client.refused("resolve_conflict", request, "FORBIDDEN");
    client.close();
}

#[test]
fn an_open_connection_keeps_its_agents_alive_and_no_others() {
    let fleet = Fleet::repository();
    let (own, watched) = (fleet.agent("a"), fleet.agent("b"));
    let other = fleet.intent(&watched, "file:y");
    let client = Client::connect(fleet.command("mcp"));
    client.ok("publish_intent", json!({"agent_id": own, "task": "t", "summary": "s"}));
    client.ok("query_work", json!({"agent_id": watched}));
    fleet.wait(LONG);
    assert_eq!(fleet.doomed(), [other]);
    client.close();
    eventually(|| fleet.doomed().len() == 2);
}

#[test]
fn an_agent_makes_a_branch_and_rehearses_its_merge_but_cannot_merge() {
    let project = crate::support::Project::branched(crate::support::WORDPRESS);
    let client = Client::connect(project.command("mcp"));
    let created = client.ok("create_branch", json!({"name": "draft"}));
    assert_eq!(created["path"], project.path("draft").to_str().unwrap());
    client.refused("create_branch", json!({"name": "../x"}), "INVALID_BRANCH_NAME");
    project.sql("draft", "UPDATE wp_posts SET post_title = 'Theirs' WHERE ID = 2");
    let diff = client.ok("diff_branch", json!({"name": "draft", "values": true}));
    assert_eq!(
        diff["rows"][0]["cells"],
        json!([{"column": "post_title", "before": "About", "after": "Theirs"}])
    );
    assert_eq!(client.ok("dry_run_merge", json!({"source": "draft"}))["status"], "dry_run");

    project.sql("main", "UPDATE wp_posts SET post_title = 'Ours' WHERE ID = 2");
    assert_eq!(client.ok("dry_run_merge", json!({"source": "draft"}))["status"], "conflicts");
    project.run("merge draft --into main").error(3, "MERGE_CONFLICTS");
    assert_eq!(
        client.ok("list_merge_conflicts", json!({}))["conflicts"][0]["type"],
        "cell-conflict"
    );
    assert_eq!(client.ok("list_branches", json!({}))["branches"].as_array().unwrap().len(), 3);
    assert_eq!(client.call("merge", json!({})), None);
    client.close();
}

#[test]
fn answers_have_no_secrets_unless_the_operator_allows_them() {
    let project = crate::support::Project::branched(crate::support::WORDPRESS);
    for branch in ["main", "work"] {
        project.sql(
            branch,
            &format!(
                "INSERT INTO wp_options (option_name, option_value) VALUES ('pay_secret', 'hush-{branch}');
                 UPDATE wp_posts SET post_title = 'Secret garden' WHERE ID = 2;
                 INSERT INTO wp_postmeta (post_id, meta_key, meta_value)
                 VALUES (2, 'color', 'green-{branch}'), (2, 'api_key', 'hush-{branch}')"
            ),
        );
    }
    project.run("merge work --into main").error(3, "MERGE_CONFLICTS");
    for (command, has_secrets) in [("mcp", false), ("mcp --show-secrets", true)] {
        let client = Client::connect(project.command(command));
        for (tool, arguments) in [
            ("diff_branch", json!({"name": "work", "values": true})),
            ("dry_run_merge", json!({"source": "work"})),
            ("list_merge_conflicts", json!({})),
        ] {
            let answer = client.ok(tool, arguments).to_string();
            let found = ["pay_secret", "green-work", "hush-"].map(|text| answer.contains(text));
            assert_eq!(found, [true, true, has_secrets], "{command}, {tool}: {answer}");
        }
        client.close();
    }
}

#[test]
fn a_dry_run_hides_a_secret_that_a_choice_settles() {
    let project = crate::support::Project::branched(crate::support::WORDPRESS);
    for branch in ["main", "work"] {
        let insert = "INSERT INTO wp_options (option_name, option_value) VALUES";
        project.sql(branch, &format!("{insert} ('pay_secret', 'hush-{branch}')"));
    }
    project.conflicts();
    project.ok("branch merge-resolve conflict 1 --choice target");
    for (command, has_secrets) in [("mcp", false), ("mcp --show-secrets", true)] {
        let client = Client::connect(project.command(command));
        let answer = client.ok("dry_run_merge", json!({"source": "work"}));
        let value = answer["settled"][0]["results"][0]["value"].as_str().unwrap();
        assert_eq!(value.contains("hush"), has_secrets, "{answer}");
        client.close();
    }
}

#[test]
fn answers_have_no_contact_details_unless_the_operator_allows_them() {
    let project = crate::support::Project::branched(crate::support::WORDPRESS);
    for branch in ["main", "work"] {
        project.sql(branch, &format!("UPDATE wp_users SET user_email = '{branch}@home.example'"));
    }
    project.conflicts();
    for (command, is_shown) in [("mcp", false), ("mcp --show-personal-data", true)] {
        let client = Client::connect(project.command(command));
        for (tool, arguments) in [
            ("diff_branch", json!({"name": "work", "values": true})),
            ("dry_run_merge", json!({"source": "work"})),
            ("list_merge_conflicts", json!({})),
        ] {
            let answer = client.ok(tool, arguments).to_string();
            let found = ["user_email", "@home.example"].map(|text| answer.contains(text));
            assert_eq!(found, [true, is_shown], "{command}, {tool}: {answer}");
        }
        client.close();
    }
    let client = Client::connect(project.command("mcp"));
    client.ok("create_branch", json!({"name": "agent", "without_personal_data": true}));
    assert_eq!(project.select("agent", "SELECT user_email FROM wp_users"), ["1@redacted.invalid"]);
    client.close();
}
