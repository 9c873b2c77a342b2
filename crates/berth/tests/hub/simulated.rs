//! A simulated API server, for sizes that real ones cannot reach on one machine. It stands for any number of members,
//! told apart by their tokens. It lists and applies, checks nothing, and its watches never have news.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Query, State},
    response::{IntoResponse, Response},
};
use berth_proto::{Connection, v1};
use berth_sandbox::Https;
use futures::stream;
use http::{StatusCode, Uri, header::AUTHORIZATION, request::Parts};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::manifests::object;

const KINDS: [(&str, &str); 4] =
    [("Namespace", "namespaces"), ("ConfigMap", "configmaps"), ("Secret", "secrets"), ("Pod", "pods")];

#[derive(Default)]
pub struct Member {
    /// The JSON of what was applied, by path.
    pub objects: BTreeMap<String, String>,
    /// How many objects that are not Berth's it has of each resource. They are made up when they are listed.
    pub foreign: HashMap<&'static str, usize>,
    /// How many of those it has sent.
    pub sent: HashMap<String, usize>,
    pub refuses_writes: bool,
    writes: u64,
}

type Members = Arc<Mutex<HashMap<String, Member>>>;

pub struct Simulation {
    members: Members,
    server: Https,
}

impl Simulation {
    /// Starts the members, and joins them to Berth.
    pub async fn join(api: &Connection, names: &[String]) -> Self {
        let members = Members::new(Mutex::new(names.iter().map(|name| (name.clone(), Member::default())).collect()));
        let server = Https::serve(Router::new().fallback(answer).with_state(members.clone())).await.unwrap();
        for name in names {
            let cluster = object("berth.dev/v1alpha1", "Cluster", "", name, json!({"spec": {}}));
            let file = v1::File::text(name, cluster.to_string());
            api.berth().apply(v1::ApplyRequest { files: vec![file], ..Default::default() }).await.unwrap();
            let credentials = Some(v1::Credentials {
                server: server.url.clone(),
                certificate_authority: server.authority.clone(),
                token: name.clone(),
                ..Default::default()
            });
            let request = v1::SetCredentialsRequest { cluster: name.clone(), credentials, ..Default::default() };
            api.berth().set_credentials(request).await.unwrap();
        }
        Self { members, server }
    }

    pub fn members(&self) -> MutexGuard<'_, HashMap<String, Member>> {
        self.members.lock().unwrap_or_else(|_| panic!("the server at {} has panicked", self.server.url))
    }
}

async fn answer(State(members): State<Members>, request: Parts, body: Bytes) -> Response {
    let name = request.headers[AUTHORIZATION].to_str().unwrap().trim_start_matches("Bearer ");
    let mut members = members.lock().unwrap();
    let (member, path) = (members.get_mut(name).unwrap(), request.uri.path());
    let resource = |(kind, plural): (&str, &str)| json!({"kind": kind, "name": plural, "namespaced": kind != "Namespace", "verbs": ["list", "delete"]});
    match (request.method.as_str(), path) {
        ("GET", "/version") => Json(json!({"gitVersion": "v1.34.0"})).into_response(),
        ("GET", "/api") => Json(json!({"versions": ["v1"]})).into_response(),
        ("GET", "/apis") => Json(json!({"groups": []})).into_response(),
        ("GET", "/api/v1") => Json(json!({"resources": KINDS.map(resource)})).into_response(),
        ("GET", _) if request.uri.query().is_some() => member.list(&request.uri),
        ("GET", _) => member.objects.get(path).cloned().ok_or(StatusCode::NOT_FOUND).into_response(),
        ("PATCH", _) if !member.refuses_writes => member.apply(&request.uri, &body),
        _ => StatusCode::FORBIDDEN.into_response(),
    }
}

impl Member {
    fn list(&mut self, uri: &Uri) -> Response {
        let Query::<HashMap<String, String>>(query) = Query::try_from_uri(uri).unwrap();
        if query.contains_key("watch") {
            return Body::from_stream(stream::pending::<Result<Bytes, !>>()).into_response();
        }
        let plural = uri.path().rsplit('/').next().unwrap();
        let own = self.objects.iter().filter(|(path, _)| path.rsplit('/').nth(1) == Some(plural)).collect_vec();
        let foreign = self.foreign.get(plural).filter(|_| !query.contains_key("labelSelector"));
        let total = own.len() + foreign.unwrap_or(&0);
        let start = query.get("continue").and_then(|token| token.parse().ok()).unwrap_or(0);
        let end = query.get("limit").map_or(total, |limit| total.min(start + limit.parse::<usize>().unwrap()));
        let items = (start..end).map(|at| own.get(at).map_or_else(|| made_up(at), |(_, json)| (*json).clone()));
        let items = items.collect_vec().join(",");
        *self.sent.entry(plural.to_owned()).or_default() += end.saturating_sub(start.max(own.len()));
        let token = if end < total { end.to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": (self.writes + 1).to_string(), "continue": token});
        format!(r#"{{"metadata": {metadata}, "items": [{items}]}}"#).into_response()
    }

    fn apply(&mut self, uri: &Uri, body: &[u8]) -> Response {
        let mut object: Value = serde_json::from_slice(body).unwrap();
        if object["metadata"]["resourceVersion"] == "1" && self.objects.contains_key(uri.path()) {
            return StatusCode::CONFLICT.into_response();
        }
        let mut fields = fields_of(&object);
        fields.as_object_mut().unwrap().retain(|name, _| !["f:apiVersion", "f:kind"].contains(&&**name));
        let owned = fields["f:metadata"].as_object_mut().unwrap();
        owned.retain(|name, _| ["f:labels", "f:annotations"].contains(&&**name));
        self.writes += 1;
        let metadata = &mut object["metadata"];
        metadata["managedFields"] = json!([{"manager": "berth", "operation": "Apply", "fieldsV1": fields}]);
        metadata["uid"] = uri.path().into();
        metadata["resourceVersion"] = (self.writes + 1).to_string().into();
        let json = object.to_string();
        if !uri.query().unwrap().contains("dryRun") {
            self.objects.insert(uri.path().to_owned(), json.clone());
        }
        json.into_response()
    }
}

fn fields_of(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten();
    Value::Object(fields.map(|(name, value)| (format!("f:{name}"), fields_of(value))).collect())
}

/// Two kilobytes, in the shape of a pod. A node has a hundred, and an owner ten.
fn made_up(number: usize) -> String {
    let (owner, node, note) = (number / 10, number / 100, "x".repeat(1700));
    format!(
        r#"{{"metadata": {{"name": "foreign-{number}", "namespace": "theirs", "uid": "foreign-{number}",
            "resourceVersion": "2", "annotations": {{"note": "{note}"}},
            "ownerReferences": [{{"uid": "owner-{owner}", "controller": true}}]}},
          "spec": {{"nodeName": "node-{node}", "containers": [{{"resources": {{"requests": {{"cpu": "10m"}}}}}}]}},
          "status": {{"phase": "Running"}}}}"#
    )
}
