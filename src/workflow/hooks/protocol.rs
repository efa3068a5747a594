//! What validators and drivers print.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::{Environment, excerpt};
use crate::plan::{Conflict, ConflictKind, Place};

const DEFAULT_TYPE: &str = "plugin-validator-conflict";
const MAX_FINDINGS: usize = 10_000;

#[derive(Clone, Deserialize, Serialize)]
pub struct Finding {
    pub plugin: String,
    #[serde(deserialize_with = "text_or_number")]
    pub object: String,
    pub reason: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(flatten)]
    evidence: Map<String, Value>,
}

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Number(number) => Ok(number.to_string()),
        other => String::deserialize(other).map_err(serde::de::Error::custom),
    }
}

impl Finding {
    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or(DEFAULT_TYPE)
    }

    pub fn conflict(&self) -> Conflict {
        let Self { plugin, object, reason, .. } = self;
        let shown = |key: &str| match self.evidence.get(key).filter(|value| !value.is_null())? {
            Value::String(text) => Some(text.as_str().into()),
            value => Some(format!("{value:#}").into()),
        };
        let about = Place::Finding(self.kind().into(), plugin.clone(), object.clone());
        let mut conflict = Conflict::new(
            ConflictKind::PluginValidatorConflict,
            about,
            format!("{object} of {plugin}"),
            reason,
        )
        .showing("finding", [None, Some(reason.as_str().into()), None]);
        let versions = ["base", "source", "target"].map(shown);
        if versions.iter().any(Option::is_some) {
            conflict = conflict.showing("value", versions);
        }
        for key in ["severity", "candidate", "tables", "files", "paths", "suggested_action"] {
            if let Some(text) = shown(key) {
                conflict = conflict.showing(key, [None, Some(text), None]);
            }
        }
        conflict
    }

    /// What a driver finds in the file `CONFLICT_JSON`.
    pub fn for_driver(&self, id: usize, run: i64, environment: &Environment) -> Value {
        let named = environment.iter().map(|(name, value)| (name.to_lowercase(), value));
        let merge: Map<_, _> =
            named.map(|(name, value)| (name, value.to_string_lossy().into())).collect();
        let mut chosen = json!(self);
        let lists =
            ["files", "paths"].map(|key| chosen[key].as_array().cloned().unwrap_or_default());
        chosen["files"] = lists.concat().into();
        json!({
            "id": id, "conflict_id": id, "run_id": run, "metadata_db": merge["metadata_db"],
            "conflict_key": self.conflict().key(), "conflict_type": self.kind(),
            "object": self.object, "reason": self.reason, "finding": self, "plugin": self, "merge": merge,
            "payloads": {
                "base": chosen["base"], "source": chosen["source"], "target": chosen["target"], "chosen": chosen,
            },
        })
    }
}

fn parse(output: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(output).map_err(|_| match excerpt(output) {
        text if text.is_empty() => "printed nothing".into(),
        text => format!("printed something other than JSON: {text}"),
    })
}

fn explanation(answer: &Value) -> &str {
    ["reason", "note"].iter().find_map(|key| answer[key].as_str()).unwrap_or("it gave no reason")
}

/// A validator's findings, or what is wrong with its answer.
pub fn findings(output: &[u8]) -> Result<Vec<Finding>, String> {
    let answer = parse(output)?;
    let list = match if answer.is_array() { &answer } else { &answer["findings"] } {
        // PHP prints a list that `array_filter` has left gaps in as an object.
        Value::Object(list) => list.values().cloned().collect(),
        list => list.clone(),
    };
    let findings = Option::<Vec<Finding>>::deserialize(list)
        .map_err(|error| format!("printed an invalid finding: {error}"))?;
    let findings = match (answer["status"].as_str(), findings) {
        (Some("failed"), _) => return Err(format!("failed: {}", explanation(&answer))),
        (None, Some(findings)) if answer["status"].is_null() => findings,
        (Some("valid"), findings) if findings.as_ref().is_none_or(Vec::is_empty) => Vec::new(),
        (Some("conflicts"), Some(findings)) if !findings.is_empty() => findings,
        _ => {
            return Err(format!(
                "printed a status that its findings do not bear out: {}",
                excerpt(output)
            ));
        }
    };
    let is_whole = |finding: &Finding| {
        [&finding.plugin, &finding.object, &finding.reason]
            .iter()
            .all(|text| !text.trim().is_empty())
    };
    match findings {
        _ if findings.len() > MAX_FINDINGS => Err(format!("printed over {MAX_FINDINGS} findings")),
        _ if !findings.iter().all(is_whole) => {
            Err("printed a finding with an empty `plugin`, `object` or `reason`".into())
        }
        _ if !findings.iter().all(|finding| finding.kind().starts_with("plugin-")) => {
            Err("printed a finding whose `type` does not start with `plugin-`".into())
        }
        findings => Ok(findings),
    }
}

pub enum Repair {
    /// With its note.
    Applied(String),
    /// It only looked.
    Validated,
    /// With its reason.
    Declined(String),
}

/// A driver's answer, or what is wrong with it.
pub fn repair(output: &[u8]) -> Result<Repair, String> {
    let answer = parse(output)?;
    match (answer["status"].as_str(), answer.get("result")) {
        (Some("failed"), _) => Ok(Repair::Declined(explanation(&answer).into())),
        (Some("validated"), Some(_)) => Ok(Repair::Validated),
        (Some("applied"), Some(result)) => Ok(Repair::Applied(
            answer["note"]
                .as_str()
                .map_or_else(|| excerpt(result.to_string().as_bytes()), String::from),
        )),
        _ => Err(format!("printed no valid `status` and `result`: {}", excerpt(output))),
    }
}
