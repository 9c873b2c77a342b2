//! A fleet to test on, and the few verbs that the tests are written in.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    path::Path,
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use berth_model::ObjectKey;
use berth_proto::{Client, Connection, v1};
use berth_sandbox::{Fleet, Options};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use tokio::{runtime::Runtime, sync::OnceCell};
use tonic::Status;

const PATIENCE: Duration = Duration::from_secs(90);

pub fn options() -> Options {
    Options { hub: false, ..Options::new(env!("CARGO_BIN_EXE_berth")) }
}

/// Runs a test in a namespace of its own, on three full members that it shares with the others and must not disturb.
pub fn on_shared_fleet<F: Future<Output = ()>>(namespace: &str, test: impl FnOnce(Rig) -> F) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static FLEET: OnceCell<Arc<Fleet>> = OnceCell::const_new();
    static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_free = TAKEN.lock().unwrap().insert(namespace.into());
    assert!(is_free, "another test has the namespace {namespace}");
    let start = async || {
        // A static is never dropped, so the folder is one that the next run clears. The processes end with this one.
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shared-fleet");
        let _ = std::fs::remove_dir_all(&dir);
        Arc::new(Fleet::start(Options { dir: Some(dir), ..options() }).await.unwrap())
    };
    RUNTIME.block_on(async { test(Rig::new(FLEET.get_or_init(start).await.clone(), namespace)).await });
}

/// Waits until `look` gives `wanted`.
pub async fn until<T: PartialEq<W> + Debug, W: Debug>(look: impl AsyncFn() -> T, wanted: W) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = look().await;
        if found == wanted {
            return;
        }
        assert!(Instant::now() < deadline, "wanted {wanted:?}, but it stayed {found:?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn deployment(name: &str, replicas: u32) -> String {
    deployment_with(name, replicas, "image: example.org/app:1")
}

pub fn deployment_with(name: &str, replicas: u32, container: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec: {{containers: [{{name: app, {container}}}]}}
"
    )
}

/// A native placement of the Deployment `of`, with more of its spec in flow style.
pub fn placement(name: &str, of: &str, spec: &str) -> String {
    object(
        "berth.dev/v1alpha1",
        "Placement",
        name,
        &format!("spec: {{select: [{{kind: Deployment, name: {of}}}], {spec}}}"),
    )
}

pub fn policy(name: &str, of: &str, spec: &str) -> String {
    let spec = format!("spec: {{resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, name: {of}}}], {spec}}}");
    object("policy.karmada.io/v1alpha1", "PropagationPolicy", name, &spec)
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\n{rest}\n")
}

pub fn native(kind: &str, name: &str, spec: &str) -> String {
    object("berth.dev/v1alpha1", kind, name, &format!("spec: {spec}"))
}

pub fn condition<'a>(object: &'a v1::Object, kind: &str) -> Option<&'a v1::Condition> {
    object.status.as_ref()?.conditions.iter().find(|condition| condition.r#type == kind)
}

pub struct Rig {
    pub fleet: Arc<Fleet>,
    pub namespace: String,
    pub connection: Connection,
}

impl Rig {
    pub fn new(fleet: Arc<Fleet>, namespace: &str) -> Self {
        let connection = fleet.admin();
        Self { fleet, namespace: namespace.into(), connection: connection.unwrap() }
    }

    /// A fleet for one test alone.
    pub async fn start(options: Options) -> Self {
        Self::new(Arc::new(Fleet::start(options).await.unwrap()), "shop")
    }

    pub fn client(&self) -> Client {
        self.connection.berth()
    }

    /// Runs `berth token create` with these words, and gives the token.
    pub async fn token(&self, words: &str) -> String {
        let words = Vec::from_iter(["token", "create"].into_iter().chain(words.split_whitespace()));
        self.fleet.berth(&words).await.unwrap().trim().into()
    }

    /// The same, for the holder of another token.
    pub fn holding(&self, token: &str) -> Self {
        let connection = self.fleet.connect(token).unwrap();
        Self { fleet: self.fleet.clone(), namespace: self.namespace.clone(), connection }
    }

    /// The same, for each replica of the API on its own.
    pub fn replicas(&self, token: &str) -> Vec<Self> {
        let connect = |url| Connection::new(url, self.fleet.ca().unwrap().as_bytes(), token).unwrap();
        let of = |connection| Self { fleet: self.fleet.clone(), namespace: self.namespace.clone(), connection };
        self.fleet.api_url().split(',').map(connect).map(of).collect()
    }

    /// All that this token is told by listing, and by asking after each object.
    pub async fn everything(&self) -> String {
        let (mut client, mut operator) = (self.client(), self.connection.operator());
        let mut told = format!("{:?}", operator.list_held(v1::ListHeldRequest {}).await.unwrap());
        told += &format!("{:?}", client.list_drift(v1::ListDriftRequest::default()).await.unwrap());
        let mut request = v1::ListRequest { page_size: 3, ..Default::default() };
        loop {
            let page = client.list(request.clone()).await.unwrap().into_inner();
            told += &format!("{page:?}");
            for v1::Object { key, .. } in page.objects {
                told += &format!("{:?}", client.get(v1::GetRequest { key: key.clone() }).await.unwrap());
                let explained = self.connection.planner().explain(v1::ExplainRequest { key: key.clone() }).await;
                told += &format!("{:?}", explained.unwrap());
                told += &format!("{:?}", operator.history(v1::HistoryRequest { key }).await);
            }
            if page.next_page_token.is_empty() {
                return told;
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Applies one object as the field manager `a-person`.
    pub async fn apply_on_hub(&self, text: &str) {
        let object: DynamicObject = serde_saphyr::from_str(text).unwrap();
        let (kind, hub) =
            (GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap(), self.fleet.hub().client());
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match kind.kind.as_str() {
            "Namespace" => Api::all_with(hub, &resource),
            _ => Api::namespaced_with(hub, &self.namespace, &resource),
        };
        let name = object.metadata.name.as_ref().unwrap();
        api.patch(name, &PatchParams::apply("a-person"), &Patch::Apply(&object)).await.unwrap();
    }

    /// The key of `Kind/name` in this test's namespace.
    pub fn key(&self, object: &str) -> v1::Key {
        let (kind, name) = object.split_once('/').unwrap();
        let built_in = berth_kinds::builtin_kinds().iter().map(|known| (known.group, known.kind, known.namespaced));
        let rules = berth_dialects::rule_kinds().iter().map(|known| (known.group, known.kind, known.namespaced));
        let (group, _, namespaced) = built_in.chain(rules).find(|known| known.1 == kind).unwrap();
        (&ObjectKey::new(group, kind, if namespaced { &self.namespace } else { "" }, name)).into()
    }

    pub async fn try_apply(&self, text: &str) -> Result<v1::ApplyResponse, Status> {
        Ok(self.client().apply(self.applying(text)).await?.into_inner())
    }

    pub fn applying(&self, text: &str) -> v1::ApplyRequest {
        let file = v1::File::text("test.yaml", text);
        v1::ApplyRequest { files: vec![file], namespace: self.namespace.clone(), ..Default::default() }
    }

    pub async fn plan(&self, text: &str) -> Result<v1::PlanResponse, Status> {
        let request = v1::PlanRequest { apply: Some(self.applying(text)), ..Default::default() };
        Ok(self.connection.planner().plan(request).await?.into_inner())
    }

    pub async fn apply(&self, text: &str) {
        self.try_apply(text).await.unwrap();
    }

    pub async fn delete(&self, object: &str) {
        self.client()
            .delete(v1::DeleteRequest { keys: vec![self.key(object)], ignore_not_found: false })
            .await
            .unwrap();
    }

    pub async fn try_get(&self, object: &str) -> Result<v1::GetResponse, Status> {
        Ok(self.client().get(v1::GetRequest { key: Some(self.key(object)) }).await?.into_inner())
    }

    pub async fn get(&self, object: &str) -> v1::Object {
        self.try_get(object).await.unwrap().object.unwrap()
    }

    pub async fn decision(&self, object: &str) -> v1::Decision {
        self.try_get(object).await.unwrap().decision.unwrap()
    }

    /// A condition's reason and message.
    pub async fn verdict(&self, object: &str, kind: &str) -> (String, String) {
        condition(&self.get(object).await, kind)
            .map(|found| (found.reason.clone(), found.message.clone()))
            .unwrap_or_default()
    }

    /// A counter of the status that Berth reports.
    pub async fn counter(&self, object: &str, name: &str) -> i64 {
        let folded = self.get(object).await.status.map(|status| status.folded).unwrap_or_default();
        serde_json::from_str::<serde_json::Value>(&folded).unwrap_or_default()[name].as_i64().unwrap_or(0)
    }

    pub async fn wait(&self, keys: Vec<v1::Key>, until: Option<v1::wait_request::Until>) {
        self.client().wait(v1::WaitRequest { keys, until, timeout_millis: PATIENCE.as_millis() as u32 }).await.unwrap();
    }

    pub async fn ready(&self, object: &str) {
        self.wait(vec![self.key(object)], None).await;
    }

    /// Returns once every service has acted on all that was applied, so that what has not happened by then will not.
    pub async fn settle(&self) {
        self.wait(Vec::new(), None).await;
    }

    pub fn on<K>(&self, member: &str) -> Api<K>
    where
        K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.fleet.member(member).client(), &self.namespace)
    }

    pub async fn copy(&self, member: &str, name: &str) -> Deployment {
        self.on(member).get(name).await.unwrap()
    }

    /// Each member's copy of a Deployment as `member:ready/replicas`, as the members themselves have it.
    pub async fn spread(&self, name: &str) -> String {
        let mut found = BTreeMap::new();
        for member in self.fleet.members() {
            let copy = self.on::<Deployment>(member.name());
            if let Ok(Ok(Some(copy))) = tokio::time::timeout(Duration::from_secs(2), copy.get_opt(name)).await {
                let ready = copy.status.and_then(|status| status.ready_replicas).unwrap_or(0);
                found.insert(
                    member.name(),
                    format!("{}:{ready}/{}", member.name(), copy.spec.unwrap().replicas.unwrap()),
                );
            }
        }
        found.into_values().collect::<Vec<_>>().join(" ")
    }

    pub async fn until_spread(&self, name: &str, wanted: &str) {
        until(async || self.spread(name).await, wanted).await;
    }
}
