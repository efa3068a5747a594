//! A tool: a function whose argument's type gives both its schema and its parser.

use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Session;
use crate::{Code, Error, Result};

type Call = Box<dyn Fn(&Session, Value) -> Result<Value> + Send + Sync>;

pub struct Tool {
    pub listing: rmcp::model::Tool,
    call: Call,
    /// Its `agent_id` is the caller, and not just something asked about.
    acts: bool,
}

impl Tool {
    /// `run` must return a JSON object.
    pub fn new<A: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
        name: &'static str,
        description: &'static str,
        run: fn(&Session, A) -> Result<R>,
    ) -> Self {
        let call: Call = Box::new(move |session, arguments| {
            let arguments = serde_json::from_value(arguments).map_err(|error| {
                Error::failed(Code::InvalidInput, error.to_string())
                    .hint("see the tool's input schema")
            })?;
            serde_json::to_value(run(session, arguments)?).map_err(Error::internal)
        });
        let schema = schema_for_input::<A>().unwrap_or_default();
        Self { listing: rmcp::model::Tool::new(name, description, schema), call, acts: true }
    }

    pub fn read_only(self) -> Self {
        Self {
            listing: self.listing.annotate(ToolAnnotations::new().read_only(true)),
            acts: false,
            ..self
        }
    }

    pub fn call(&self, session: &Session, arguments: JsonObject) -> Result<Value> {
        let actor = arguments
            .get("agent_id")
            .and_then(Value::as_str)
            .filter(|_| self.acts)
            .map(String::from);
        let result = (self.call)(session, arguments.into());
        // Afterwards, so that the call itself can tell a returning agent what was reaped meanwhile.
        if let Some(Err(error)) = actor.map(|id| session.keep_alive(&id))
            && error.code != Code::NotFound
        {
            tracing::warn!(%error, "the agent is not being kept alive");
        }
        result
    }
}
