//! The Model Context Protocol server: the commands that a worker needs, as tools.
//!
//! Reaping, releasing a ChangeSet and overriding a gate are an operator's, and are not offered.

macro_rules! arguments {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name { $($(#[$meta])* $field: $type),* }
    )*};
}

mod branch_tools;
mod ledger_tools;
mod session;
mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use crate::ledger::Home;
use crate::{Code, Error, Result};
use session::Session;
pub use session::Shown;
use tool::Tool;

const INSTRUCTIONS: &str = "Call register_agent once. Before editing, call publish_intent with the \
    scopes that you will touch, read its conflicts, then claim_work and start_work. When done: \
    publish_changeset, run_verification, accept_changeset. You stay alive while connected.";

pub struct Server {
    session: Arc<Session>,
    tools: Vec<Arc<Tool>>,
}

impl Server {
    /// `checks` are the shell commands that clients may run, by name. They cannot name others.
    pub fn new(home: Home, checks: BTreeMap<String, String>, shows: Shown) -> Self {
        let for_sites = home.layout().map(|_| branch_tools::all()).into_iter().flatten();
        let tools = ledger_tools::all().into_iter().chain(for_sites).map(Arc::new).collect();
        Self { session: Arc::new(Session::new(home, checks, shows)), tools }
    }

    /// Returns when the client disconnects. `agent_id` is kept alive from the start.
    pub fn serve_stdio(self, agent_id: Option<&str>) -> Result<()> {
        let session = self.session.clone();
        agent_id.map(|id| session.keep_alive(id)).transpose()?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(failed)?;
        let served = runtime.block_on(async {
            match self.serve(rmcp::transport::stdio()).await {
                Ok(service) => service.waiting().await.map(drop).map_err(failed),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(failed(error)),
            }
        });
        session.close();
        // A read of stdin cannot be cancelled, so it is not waited for without a limit.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        served
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::failed(Code::McpError, format!("MCP: {error}"))
        .hint("start `forkpress mcp` from an MCP client")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("forkpress", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.iter().map(|tool| tool.listing.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tools.iter().find(|tool| tool.listing.name == request.name).cloned();
        let tool = tool.ok_or_else(|| {
            ErrorData::invalid_params(format!("unknown tool `{}`", request.name), None)
        })?;
        let (session, arguments) = (self.session.clone(), request.arguments.unwrap_or_default());
        // Off the protocol's thread, so that a long check does not hold up other calls.
        let outcome = tokio::task::spawn_blocking(move || tool.call(&session, arguments)).await;
        let result = match outcome
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(value) => CallToolResult::structured(value),
            Err(Error { code, message, hint, .. }) => CallToolResult::structured_error(
                json!({"error": {"code": code, "message": self.session.message(&message), "hint": hint}}),
            ),
        };
        Ok(result.into())
    }
}
