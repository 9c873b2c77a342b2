//! Apply: from files to one revision of the intent.

use std::collections::{HashMap, HashSet};

use berth_dialects::admit::{File, Manifests, Namespace};
use berth_model::{Content, Fault, Intent, ObjectKey, Scope, Source, rules::Rule};
use berth_proto::{
    refusal,
    v1::{self, applied::Outcome, file},
};
use berth_service::Caller;
use berth_store::{Writer, feeds::Intents};
use itertools::Itertools;
use tonic::Status;

use crate::{
    Api,
    access::View,
    lookup::rule_in,
    plan::{Purpose, Staged},
    prune::Pruning,
    record::{self, Draft, Standing, Write},
};

/// A draft, with the file and line that it came from.
pub type Located = (Draft, String, u32);

impl Api {
    pub(crate) async fn apply_files(
        &self,
        caller: &Caller,
        request: v1::ApplyRequest,
    ) -> Result<v1::ApplyResponse, Status> {
        let planned = self.check_plan(caller, &request).await?;
        let (Staged { writer, rows, .. }, answer, operated) = self.stage_apply(caller, request, Purpose::Store).await?;
        planned.map_or(Ok(()), |planned| planned.covers(&rows))?;
        record::commit(writer, &caller.name, &rows).await?;
        self.sweep(&operated).await?;
        Ok(answer)
    }

    /// Everything but the commit. Also gives the answer, and the scopes to sweep afterwards.
    pub(crate) async fn stage_apply(
        &self,
        caller: &Caller,
        request: v1::ApplyRequest,
        purpose: Purpose,
    ) -> Result<(Staged, v1::ApplyResponse, Vec<Scope>), Status> {
        let view = self.view(caller).await?;
        let prune = request.prune.clone();
        let drafts = self.admit(request).await?;
        drafts.iter().try_for_each(|(draft, ..)| may_apply(&view, draft))?;
        let pruning = prune.map(|prune| Pruning::new(prune, &drafts)).transpose()?;
        let mut warnings = self.slips(&view, &drafts).await?;
        let keys = drafts.iter().map(|(draft, ..)| draft.key.clone()).collect_vec();
        let mut misfits = self.misfit_stages(drafts.iter().map(|(draft, ..)| draft).collect()).await?;
        let stores = purpose == Purpose::Store;
        let operated = if stores { self.sweep_before(&keys).await? } else { Vec::new() };
        let manifests = drafts.iter().map(|(draft, ..)| (draft.content.hash(), draft.content.clone())).collect();
        let mut transaction = self.store.begin().await?;
        transaction
            .put_contents(drafts.iter().filter(|_| stores).map(|(draft, ..)| draft.stored()).collect_vec())
            .await?;
        let mut writer = transaction.lock::<Intents>().await?;
        let current = record::current(&mut writer, &keys).await?;

        let mut faults = forbidden_edits(&mut writer, &drafts, &current).await?;
        let (mut rows, mut objects, mut on_hub) = (Vec::new(), Vec::new(), HashSet::new());
        for (draft, file, line) in drafts {
            let old = current.get(&draft.key);
            let is_hubs = !stores && draft.standing(Source::Api, old) == Standing::Refused;
            let source = if is_hubs { Source::Hub } else { Source::Api };
            on_hub.extend(is_hubs.then(|| draft.key.clone()));
            let (outcome, generation) = match (draft.standing(source, old), old) {
                (Standing::Refused, _) => {
                    let fault = Fault::new("", record::owner_message(Source::Hub)).of(&draft.key);
                    faults.push(Fault { file: Some(file), line: Some(line), ..fault });
                    continue;
                }
                (standing, Some(old)) if standing == Standing::Needless || old.manifest == draft.content.hash() => {
                    (Outcome::Unchanged, old.generation)
                }
                _ => {
                    let misfit = misfits.remove(&draft.key);
                    faults.extend(misfit.map(|fault| Fault { file: Some(file), line: Some(line), ..fault }));
                    let new = draft.record(old, source, None, &caller.name);
                    let applied = (if old.is_some() { Outcome::Configured } else { Outcome::Created }, new.generation);
                    rows.push(Write::new(draft.key.clone(), old, Some(new)));
                    applied
                }
            };
            objects.push(v1::Applied { key: Some((&draft.key).into()), outcome: outcome.into(), generation });
        }
        if !faults.is_empty() {
            return Err(refusal(&faults));
        }
        if let Some(pruning) = pruning {
            let pruned = pruning.find(&mut writer, &view).await?;
            warnings.extend(pruned.kept);
            for key in pruned.keys {
                objects.push(v1::Applied { key: Some((&key).into()), outcome: Outcome::Pruned.into(), generation: 0 });
                rows.push(Write { detail: pruning.cause(), ..Write::deletion(key) });
            }
        }
        Ok((Staged { writer, rows, on_hub, manifests }, v1::ApplyResponse { objects, warnings }, operated))
    }

    async fn admit(&self, request: v1::ApplyRequest) -> Result<Vec<Located>, Status> {
        let v1::ApplyRequest { files, namespace, .. } = request;
        let manifests = record::compute(move || Manifests::read(&files.iter().map(as_file).collect_vec())).await?;
        let manifests = manifests.map_err(|faults| refusal(&faults))?;
        let scopes = self.scopes(manifests.unknown_kinds()).await?;
        record::compute(move || {
            let namespace = if namespace.is_empty() { Namespace::Unspecified } else { Namespace::Given(&namespace) };
            let scope = |group: &str, kind: &str| scopes.get(&(group.to_owned(), kind.to_owned())).copied();
            let admitted = manifests.admit_all(namespace, &scope).map_err(|faults| refusal(&faults))?;
            Ok(admitted.into_iter().map(|admitted| (admitted.object.into(), admitted.file, admitted.line)).collect())
        })
        .await?
    }
}

/// The planner would not deliver an envelope's forbidden contents, but a refusal says so at once.
fn may_apply(view: &View, draft: &Draft) -> Result<(), Status> {
    view.may_change(&draft.key)?;
    view.may_propose(&draft.key, &draft.content)?;
    match view.territory().and_then(|_| rule_in(&draft.key, &draft.content)) {
        Some(Rule::Envelope(objects)) => objects.iter().try_for_each(|object| view.may_change(&object.key)),
        _ => Ok(()),
    }
}

/// The edits that a hub's transition rules would refuse.
async fn forbidden_edits(
    writer: &mut Writer<Intents>,
    drafts: &[Located],
    current: &HashMap<ObjectKey, Intent>,
) -> Result<Vec<Fault>, Status> {
    let replaced = |draft: &Draft| {
        let old = current.get(&draft.key).filter(|old| old.manifest != draft.content.hash())?;
        berth_dialects::limits_edits(&draft.key).then_some(old.manifest)
    };
    let edits = drafts.iter().filter_map(|located| Some((replaced(&located.0)?, located))).collect_vec();
    if edits.is_empty() {
        return Ok(Vec::new());
    }
    let olds = writer.contents(&edits.iter().map(|(old, _)| *old).collect_vec()).await?;
    let olds: HashMap<_, _> = olds.into_iter().map(|old| (old.hash(), old)).collect();
    let mut faults = Vec::new();
    for (old, (draft, file, line)) in edits {
        if let (Some(Ok(old)), Ok(new)) = (olds.get(&old).map(Content::parse), draft.content.parse()) {
            let found = berth_dialects::check_edit(&draft.key, &old, &new).err().into_iter().flatten();
            faults.extend(found.map(|fault| Fault { file: Some(file.clone()), line: Some(*line), ..fault }));
        }
    }
    Ok(faults)
}

pub fn as_file(file: &v1::File) -> File<'_> {
    let bytes: &[u8] = match &file.content {
        Some(file::Content::Text(bytes) | file::Content::Data(bytes)) => bytes,
        None => &[],
    };
    File { name: if file.name.is_empty() { "<input>" } else { &file.name }, bytes }
}
