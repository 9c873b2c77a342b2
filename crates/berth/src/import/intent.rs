//! Berth's side: reading what it has of a namespace, and putting objects where they will be managed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use berth_dialects::is_rule;
use berth_kinds::{items, set_pointer, text};
use berth_model::{DEFINITION, ObjectKey, Takeover, rules};
use berth_proto::{
    key_of,
    v1::{self, takeover::Phase},
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    pace::{Patience, each},
    remote::{Address, Remote, code},
    template::Template,
};
use crate::{cluster::Access, server::Server, terminal::Problems};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// On a hub object between the two writes that make it, so that a run that was interrupted there writes it again.
const UNFINISHED: &str = "berth.dev/importing";
const OBJECTS_PER_APPLY: usize = 2000;

pub type Objects = BTreeMap<ObjectKey, v1::Object>;

pub fn manifest(object: &v1::Object) -> Value {
    serde_json::from_str(&object.manifest).unwrap_or_default()
}

pub fn condition<'a>(object: &'a v1::Object, kind: &str) -> Option<&'a v1::Condition> {
    object.status.as_ref()?.conditions.iter().find(|condition| condition.r#type == kind)
}

pub fn copies(object: &v1::Object) -> impl Iterator<Item = &v1::Copy> {
    object.status.iter().flat_map(|status| &status.copies).filter(|copy| copy.state != "Spared")
}

/// Those that Berth lacks, or has otherwise.
pub fn changed<'a>(templates: impl IntoIterator<Item = &'a Template>, known: &Objects) -> Vec<&'a Template> {
    let is_known = |it: &&Template| known.get(it.key()).is_some_and(|known| it.is_same_as(manifest(known)));
    templates.into_iter().filter(|it| !is_known(it)).collect()
}

/// Deleting it would take other objects with it.
pub fn has_contents(key: &ObjectKey) -> bool {
    key.is_namespace() || key.is_definition()
}

fn request(templates: &[&Template]) -> v1::ApplyRequest {
    let file = |it: &&Template| v1::File::text("Karmada", it.object.manifest.to_string());
    v1::ApplyRequest { files: templates.iter().map(file).collect(), ..<_>::default() }
}

/// A takeover as Berth has it.
pub struct Standing {
    pub phase: Phase,
    pub objects: BTreeSet<ObjectKey>,
}

pub struct Intent<'a> {
    pub server: &'a Server,
    /// Where new objects go, if not through the API.
    hub: Option<Remote>,
    patience: Patience,
}

impl<'a> Intent<'a> {
    pub async fn connect(server: &'a Server, hub: &Access, patience: Patience) -> Result<Self> {
        let hub = if hub.is_given() { Some(Remote::connect("the hub", hub).await?) } else { None };
        if let Some(hub) = &hub {
            hub.collection(rules::API_VERSION, "Cluster", "")
                .await
                .context("--hub-context must lead to Berth's hub")?;
        }
        Ok(Self { server, hub, patience })
    }

    pub async fn takeovers(&self) -> Result<BTreeMap<String, Standing>> {
        let all = self.server.operator().list_takeovers(v1::ListTakeoversRequest {}).await?.into_inner().takeovers;
        let standing = |takeover: v1::Takeover| {
            let objects = takeover.objects.iter().map(|it| key_of(it.key.as_ref())).try_collect()?;
            Ok((takeover.namespace.clone(), Standing { phase: takeover.phase(), objects }))
        };
        all.into_iter().map(standing).collect()
    }

    pub async fn takeover(&self, namespace: &str) -> Result<Standing> {
        Ok(self.takeovers().await?.remove(namespace).unwrap_or(Standing { phase: Phase::Ended, objects: [].into() }))
    }

    pub async fn set_takeover(&self, namespace: &str, phase: Phase, objects: Vec<v1::TakenObject>) -> Result<()> {
        // Karmada neither updates nor deletes a copy without it.
        let labels = [("karmada.io/managed".into(), "true".into())].into();
        let takeover = v1::Takeover { namespace: namespace.into(), phase: phase.into(), objects, labels };
        self.server.operator().set_takeover(takeover).await?;
        Ok(())
    }

    /// With the Namespace itself; or for `""`, every other cluster-scoped object.
    pub async fn objects(&self, namespace: &str, with_manifests: bool) -> Result<Objects> {
        let filter = v1::Filter { namespace: Some(namespace.into()), ..<_>::default() };
        let mut all = self.server.list(filter, !with_manifests).await?;
        if !namespace.is_empty() {
            all.extend(self.server.get(&ObjectKey::of_namespace(namespace)).await?.and_then(|answer| answer.object));
        }
        let mut objects: Objects =
            all.into_iter().map(|it| key_of(it.key.as_ref()).map(|key| (key, it))).try_collect()?;
        objects.retain(|key, _| Takeover::namespace_of(key) == namespace);
        Ok(objects)
    }

    /// Returns once status reflects every edit and operation so far.
    pub async fn settle(&self) -> Result<()> {
        let timeout_millis = self.patience.0.as_millis().try_into().unwrap_or(u32::MAX);
        self.server.client().wait(v1::WaitRequest { timeout_millis, ..<_>::default() }).await?;
        Ok(())
    }

    pub async fn plan(&self, templates: &[&Template]) -> Result<v1::PlanResponse> {
        let request = v1::PlanRequest { apply: Some(request(templates)), limit: 2000, ..<_>::default() };
        Ok(self.server.planner().plan(request).await?.into_inner())
    }

    /// An object that Berth has keeps its source. A forgotten flag must not split a namespace between the two.
    fn hub_for(&self, key: &ObjectKey, known: &Objects) -> Result<Option<&Remote>> {
        let is_inside_on_hub =
            |(key, object): (&ObjectKey, &v1::Object)| !key.namespace.is_empty() && object.source() == v1::Source::Hub;
        match (known.get(key).map(v1::Object::source), &self.hub) {
            (Some(v1::Source::Hub), None) => bail!("{key} is managed on the hub, so pass --hub-context"),
            (Some(v1::Source::Api), _) => Ok(None),
            (None, None) if !key.namespace.is_empty() && known.iter().any(is_inside_on_hub) => {
                bail!("{key} is new in a namespace that is managed on the hub, so pass --hub-context")
            }
            (_, hub) => Ok(hub.as_ref()),
        }
    }

    /// Returns once Berth has them. All are of this namespace.
    pub async fn write(&self, namespace: &str, templates: &[&Template], known: &Objects) -> Result<()> {
        let (mut by_api, mut by_hub) = (Vec::new(), Vec::new());
        for &template in templates {
            match self.hub_for(template.key(), known)? {
                Some(hub) => by_hub.push((hub, template)),
                None => by_api.push(template),
            }
        }
        for templates in by_api.chunks(OBJECTS_PER_APPLY) {
            self.server.client().apply(request(templates)).await?;
        }
        if let Some((hub, _)) = by_hub.first() {
            self.define_on(hub, by_hub.iter().map(|(_, template)| template.key())).await?;
        }
        let (first, rest): (Vec<_>, _) = by_hub.into_iter().partition(|(_, template)| has_contents(template.key()));
        let mut written = Vec::new();
        for turn in [first, rest] {
            written.extend(each(turn.into_iter().map(|(hub, template)| self.write_on(hub, template))).await?);
        }
        if written.is_empty() {
            return Ok(());
        }
        let pending = async || {
            let known = self.objects(namespace, true).await?;
            Ok(changed(&written, &known).iter().map(|it| it.key().to_string()).collect())
        };
        self.patience.until("the bridge to mirror the hub", pending).await
    }

    /// A hub cannot hold an object without its definition, which may have come through the API. It stays the API's.
    async fn define_on(&self, hub: &Remote, keys: impl Iterator<Item = &ObjectKey>) -> Result<()> {
        let kinds: BTreeSet<_> = keys.map(|key| (key.group.as_str(), key.kind.as_str())).collect();
        let filter = v1::Filter { group: Some(DEFINITION.0.into()), kind: DEFINITION.1.into(), ..<_>::default() };
        for known in self.server.list(filter, false).await?.iter().filter(|it| it.source() == v1::Source::Api) {
            let definition = manifest(known);
            let defines = (text(&definition["spec"]["group"]), text(&definition["spec"]["names"]["kind"]));
            if kinds.iter().any(|kind| *kind == defines) && hub.get(&Address::of(&definition)).await?.is_none() {
                hub.write(&definition, false).await?;
            }
        }
        Ok(())
    }

    /// Gives the object as the hub made it. Its fields keep the managers that they had on Karmada, so that the tool
    /// which wrote a field there removes it here when it is dropped.
    async fn write_on(&self, hub: &Remote, Template { object, metadata }: &Template) -> Result<Template> {
        let (mut manifest, at) = (object.manifest.clone(), Address::of(&object.manifest));
        let served = async || {
            Ok(Vec::from_iter(hub.collection(&at.api_version, &at.key.kind, "").await.err().map(|it| it.to_string())))
        };
        self.patience.until("a definition", served).await?;

        set_pointer(
            &mut manifest,
            &format!("/metadata/annotations/{}", berth_kinds::pointer_segment(UNFINISHED)),
            "true".into(),
        );
        if let Some(applied) = metadata["annotations"].get(LAST_APPLIED) {
            manifest["metadata"]["annotations"][LAST_APPLIED] = applied.clone();
        }
        match hub.put(manifest.clone()).await {
            // An immutable field has changed. The namespace is only observed, so no copy goes with the old object.
            Err(error) if code(&error) == Some(422) && !at.key.namespace.is_empty() && !is_rule(&at.key) => {
                hub.delete(&at).await?;
                hub.write(&manifest, false).await?
            }
            written => written?,
        };
        let managers = items(&metadata["managedFields"]).iter().filter(|it| it["subresource"].is_null()).collect_vec();
        let patch = json!({"metadata": {"annotations": {UNFINISHED: null}, "managedFields": managers}});
        Template::read(hub.patch(&at, &patch).await?).map_err(|faults| Problems::of(faults).into())
    }

    /// Returns once Berth has lost them. All are of this namespace.
    pub async fn delete(&self, namespace: &str, keys: &[&ObjectKey], known: &Objects) -> Result<()> {
        let (mut by_api, mut by_hub) = (Vec::new(), Vec::new());
        for (key, object) in keys.iter().filter_map(|key| known.get_key_value(*key)) {
            match self.hub_for(key, known)? {
                Some(hub) => by_hub.push((hub, Address { api_version: object.api_version.clone(), key: key.clone() })),
                None => by_api.push(key.into()),
            }
        }
        if !by_api.is_empty() {
            self.server.client().delete(v1::DeleteRequest { keys: by_api, ignore_not_found: true }).await?;
        }
        if by_hub.is_empty() {
            return Ok(());
        }
        each(by_hub.iter().map(|(hub, at)| hub.delete(at))).await?;
        let pending = async || {
            let known = self.objects(namespace, false).await?;
            Ok(keys.iter().filter(|key| known.contains_key(key)).map(ToString::to_string).collect())
        };
        self.patience.until("the bridge to mirror the hub", pending).await
    }
}
