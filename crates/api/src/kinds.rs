//! What the stored intent says of kinds.

use std::collections::{BTreeMap, HashMap, HashSet};

use berth_model::{DEFINITION, ObjectKey};
use berth_proto::v1::KindName;
use berth_store::{Result, Row, feeds::Intents};
use itertools::Itertools;
use serde_json::Value;

use crate::{Api, access::View};

pub fn definition_of(kind: &KindName) -> ObjectKey {
    ObjectKey::new(DEFINITION.0, DEFINITION.1, "", &format!("{}.{}", kind.plural, kind.group))
}

/// What the stored keys of a kind begin with.
pub fn prefix(group: &str, kind: &str) -> String {
    format!("{group}/{kind}/")
}

fn name(group: &str, kind: &str, plural: &str, short_names: &[&str], namespaced: bool) -> KindName {
    let short_names = short_names.iter().map(ToString::to_string).collect();
    KindName { group: group.into(), kind: kind.into(), plural: plural.into(), short_names, namespaced }
}

pub fn defined(definition: &Value) -> Option<KindName> {
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let short_names = names["shortNames"].as_array().into_iter().flatten().filter_map(Value::as_str).collect_vec();
    let namespaced = spec["scope"] == "Namespaced";
    Some(name(spec["group"].as_str()?, names["kind"].as_str()?, names["plural"].as_str()?, &short_names, namespaced))
}

impl Api {
    pub(crate) async fn defined_by(&self, definitions: Vec<Row<Intents>>) -> Result<Vec<KindName>> {
        let hashes = definitions.iter().filter_map(|row| Some(row.value.as_ref()?.manifest)).collect_vec();
        let mut kinds = Vec::new();
        // Definitions are often large.
        for hashes in hashes.chunks(32) {
            let contents = self.store.contents(hashes).await?;
            kinds.extend(contents.iter().filter_map(|content| defined(&content.parse().ok()?)));
        }
        Ok(kinds)
    }

    async fn definitions(&self) -> Result<Vec<Row<Intents>>> {
        self.store.page(&prefix(DEFINITION.0, DEFINITION.1), "", usize::MAX).await
    }

    /// Whether each custom kind lives in a namespace, by its stored definition or else by its stored objects.
    pub(crate) async fn scopes(&self, kinds: Vec<(String, String)>) -> Result<HashMap<(String, String), bool>> {
        if kinds.is_empty() {
            return Ok(HashMap::new());
        }
        let mut definitions = self.definitions().await?;
        definitions.retain(|row| kinds.iter().any(|(group, _)| row.key.name.ends_with(group.as_str())));
        let defined = self.defined_by(definitions).await?.into_iter();
        let mut scopes: HashMap<_, _> = defined.map(|kind| ((kind.group, kind.kind), kind.namespaced)).collect();
        for kind in kinds {
            if !scopes.contains_key(&kind)
                && let Some(row) = self.store.page::<Intents>(&prefix(&kind.0, &kind.1), "", 1).await?.pop()
            {
                scopes.insert(kind, !row.key.namespace.is_empty());
            }
        }
        Ok(scopes)
    }

    pub(crate) async fn kinds(&self, view: &View) -> Result<Vec<KindName>> {
        let builtin =
            berth_kinds::builtin_kinds().iter().map(|k| name(k.group, k.kind, k.plural, k.short_names, k.namespaced));
        let rules =
            berth_dialects::rule_kinds().iter().map(|k| name(k.group, k.kind, k.plural, k.short_names, k.namespaced));
        let mut kinds: BTreeMap<_, _> =
            builtin.chain(rules).map(|kind| (prefix(&kind.group, &kind.kind), kind)).collect();
        let standard: HashSet<_> = kinds.keys().cloned().collect();
        for kind in self.defined_by(self.definitions().await?).await? {
            kinds.entry(prefix(&kind.group, &kind.kind)).or_insert(kind);
        }
        // Keys sort by kind, so one read for each kind skips over its objects.
        let mut after = String::new();
        while let Some(Row { key, .. }) = self.store.page::<Intents>("", &after, 1).await?.pop() {
            let prefix = prefix(&key.group, &key.kind);
            after = format!("{prefix}{}", char::MAX);
            let plural = key.kind.to_lowercase() + "s";
            kinds.entry(prefix).or_insert_with(|| name(&key.group, &key.kind, &plural, &[], !key.namespace.is_empty()));
        }
        kinds.retain(|prefix, kind| standard.contains(prefix) || view.sees_kind(&kind.group, &kind.kind));
        Ok(kinds.into_values().collect())
    }
}
