//! Creating, updating and adopting a copy.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use berth_kinds::{Kind, remove_pointer, set_pointer};
use berth_model::{Item, Revision, Role};
use http::Method;
use serde_json::{Value, json};

use super::{Failure, Outcome, Writer};
use crate::copy::{
    Basis, Live, fields,
    marks::{self, MANAGER, Stamp},
    takeover, text,
};

pub const MEDIA_TYPE: &str = "application/apply-patch+yaml";
/// No stored object has this version, so an apply that carries it creates or conflicts, and never updates.
const ONLY_IF_ABSENT: &str = "1";

pub struct Desired {
    pub item: Item,
    pub replicas: Option<u32>,
    pub revision: Revision,
    pub kind: Kind,
    pub live: Option<Arc<Live>>,
    /// An autoscaler on the cluster owns the replica count.
    pub autoscaled: bool,
    /// The copy has the right stamp, and nothing is known against it.
    pub in_doubt: bool,
    pub suspended: bool,
}

struct Rendered {
    manifest: Value,
    /// It holds values that the cluster owns, in place of the intent's.
    yields: bool,
}

impl Desired {
    fn render(&self, mut manifest: Value) -> Rendered {
        let (item, live) = (&self.item, self.live.as_deref());
        if let (Some(path), Some(replicas)) = (&item.replicas_path, self.replicas) {
            set_pointer(&mut manifest, path, replicas.into());
        }
        if item.key.is("", "Secret") {
            encode_string_data(&mut manifest);
        }
        let mut yields = false;
        if let Some(retained) = live.map(Live::retained) {
            let intended = manifest.clone();
            self.kind.retain(&mut manifest, &retained);
            yields = manifest != intended;
        }
        if let Some((live, replicas)) = live.filter(|_| self.autoscaled).and_then(|live| Some((live, live.replicas?))) {
            set_pointer(&mut manifest, &live.basis.replicas_path, replicas.into());
            yields = true;
        }
        marks::clear(&mut manifest);
        if item.key.is("", "Namespace") && live.is_none_or(|live| live.marks.created) {
            marks::note_created(&mut manifest);
        }
        if item.role != Role::Ensured {
            let hash = item.stamp(self.replicas);
            let stamp = match live.and_then(|live| live.marks.stamp) {
                Some(stamp) if stamp.hash == hash => stamp,
                other => Stamp { hash, revision: self.revision.max(other.map_or(0, |stamp| stamp.revision)) },
            };
            marks::stamp(&mut manifest, stamp);
        }
        Rendered { manifest, yields }
    }
}

/// The server moves `stringData` into `data` without Berth owning it there, which would hide drift.
fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(strings)) = remove_pointer(secret, "/stringData") else { return };
    for (name, value) in strings {
        let pointer = format!("/data/{}", name.replace('~', "~0").replace('/', "~1"));
        set_pointer(secret, &pointer, STANDARD.encode(text(&value)).into());
    }
}

impl Writer {
    pub(super) async fn apply(&self, desired: &Desired) -> Result<Outcome, Failure> {
        let Rendered { manifest, yields } = desired.render(self.manifest(&desired.item).await?);
        let live = desired.live.as_deref();
        let stamp = desired.item.stamp(desired.replicas);
        if let Some(live) = live.filter(|live| live.marks.stamp.is_some_and(|own| own.hash == stamp)) {
            let same = fields::digest_of(&manifest) == live.digest
                || (desired.in_doubt || yields) && self.changes_nothing(&manifest, live, yields).await?;
            if same {
                return Ok(Outcome::Verified(live.digest));
            }
        }
        if desired.suspended {
            return Ok(Outcome::Differs(live.map(|live| live.digest).unwrap_or_default()));
        }
        self.send(manifest, live, "").await.map(Outcome::Written)
    }

    async fn changes_nothing(&self, manifest: &Value, live: &Live, yields: bool) -> Result<bool, Failure> {
        let after = self.send(manifest.clone(), Some(live), "&dryRun=All").await?;
        let Some(set) = fields::owned(&after) else { return Ok(false) };
        let digest = fields::digest_within(&after, set);
        if digest == live.digest || !yields {
            return Ok(digest == live.digest);
        }
        // The cluster took a value that is its own. Writing it back would change nothing but who manages it.
        let now = self.read().await?.filter(|now| now["metadata"]["resourceVersion"] == *live.resource_version);
        Ok(fields::digest_within(&now.ok_or(Failure::Outdated)?, set) == digest)
    }

    pub(super) async fn adopt(&self, mut desired: Desired) -> Result<Outcome, Failure> {
        let Some(mut object) = self.read().await? else { return Ok(Outcome::Read(None)) };
        let summary = |object: &Value| Arc::new(Live::new(&self.key, object, &desired.kind, Basis::of(&desired.item)));
        let mut live = summary(&object);
        if live.marks.ours() || live.terminating {
            return Ok(Outcome::Read(Some(object)));
        }
        desired.live = Some(live.clone());
        let manifest = desired.render(self.manifest(&desired.item).await?).manifest;
        if let Some(managers) = takeover::managed_fields(&object, &manifest) {
            // An object that would refuse the manifest stays wholly its deployer's.
            self.send(manifest.clone(), Some(&live), "&dryRun=All").await?;
            object = self.patch(&object, json!({"metadata": {"managedFields": managers}})).await?;
            live = summary(&object);
        }
        self.send(manifest, Some(&live), "").await.map(Outcome::Written)
    }

    async fn manifest(&self, item: &Item) -> Result<Value, Failure> {
        let content = self.contents.get(item.content).await;
        let content = content.map_err(|error| Failure::Transient(format!("cannot fetch it: {}", error.message())))?;
        let manifest = content.parse::<Value>().ok().filter(|manifest| manifest["metadata"].is_object());
        manifest.ok_or_else(|| Failure::Refused("its content is not a manifest".into()))
    }

    async fn send(&self, mut manifest: Value, over: Option<&Live>, options: &str) -> Result<Value, Failure> {
        manifest["metadata"]["resourceVersion"] = over.map_or(ONLY_IF_ABSENT, |live| &live.resource_version).into();
        if let Some(live) = over {
            manifest["metadata"]["uid"] = (*live.uid).into();
        }
        self.write(Method::PATCH, &format!("?fieldManager={MANAGER}&force=true{options}"), MEDIA_TYPE, &manifest).await
    }
}
