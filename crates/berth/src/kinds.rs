//! The names by which people call kinds.

use anyhow::{Context, Result};
use berth_model::{manifest::did_you_mean, rules::GROUP};
use berth_proto::v1::{KindName, ListKindsRequest};

use crate::server::Server;

/// The kinds that a server knows.
pub struct Kinds(Vec<KindName>);

impl Kinds {
    pub async fn fetch(server: &Server) -> Result<Self> {
        Ok(Self(server.client().list_kinds(ListKindsRequest {}).await?.into_inner().kinds))
    }

    /// Takes a kind, a plural or a short name, in any case, alone or followed by `.group` or `.version.group`. Where
    /// several groups have the name, Berth's own comes first, then those of Kubernetes.
    pub fn resolve(&self, word: &str) -> Result<&KindName> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let named = || self.0.iter().filter(|kind| names(kind).any(|known| known.eq_ignore_ascii_case(name)));
        let found = match group {
            Some(group) => named().find(|kind| kind.group == group).or_else(|| {
                let (_version, group) = group.split_once('.')?;
                named().find(|kind| kind.group == group)
            }),
            None => named().min_by_key(|kind| (kind.group != GROUP, kind.group.contains('.'), !is_kubernetes(kind))),
        };
        found.with_context(|| {
            let hint = match named().next() {
                Some(kind) => format!(" in that group; {:?} has one", kind.group),
                None => did_you_mean(name, self.0.iter().flat_map(names)).to_lowercase(),
            };
            format!("the server has no resource type {word:?}{hint}")
        })
    }

    pub fn is_namespaced(&self, group: &str, kind: &str) -> Option<bool> {
        self.0.iter().find(|known| known.group == group && known.kind == kind).map(|known| known.namespaced)
    }
}

fn names(kind: &KindName) -> impl Iterator<Item = &str> {
    [&kind.plural, &kind.kind].into_iter().chain(&kind.short_names).map(String::as_str)
}

fn is_kubernetes(kind: &KindName) -> bool {
    kind.group.is_empty() || kind.group.ends_with(".k8s.io")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(word: &str) -> String {
        let kind = |group: &str, kind: &str, plural: &str, short: &[&str]| KindName {
            group: group.into(),
            kind: kind.into(),
            plural: plural.into(),
            short_names: short.iter().map(|&name| name.into()).collect(),
            namespaced: true,
        };
        let kinds = Kinds(vec![
            kind("cluster.x-k8s.io", "Cluster", "clusters", &[]),
            kind("berth.dev", "Cluster", "clusters", &[]),
            kind("serving.knative.dev", "Service", "services", &["ksvc"]),
            kind("", "Service", "services", &["svc"]),
            kind("apps", "Deployment", "deployments", &["deploy"]),
        ]);
        kinds.resolve(word).map_or_else(|error| error.to_string(), |kind| format!("{}/{}", kind.group, kind.kind))
    }

    #[test]
    fn a_kind_is_found_by_any_of_its_names() {
        for word in ["deploy", "Deployment", "deployments", "deployment.apps", "deployments.v1.apps"] {
            assert_eq!(resolve(word), "apps/Deployment", "{word}");
        }
    }

    #[test]
    fn a_shared_name_means_berths_kind_or_the_built_in_one_unless_the_group_is_given() {
        assert_eq!(resolve("clusters"), "berth.dev/Cluster");
        assert_eq!(resolve("services"), "/Service");
        assert_eq!(resolve("cluster.cluster.x-k8s.io"), "cluster.x-k8s.io/Cluster");
    }

    #[test]
    fn a_misspelt_kind_gets_a_suggestion() {
        assert!(resolve("deploymnets").ends_with(r#"did you mean "deployments"?"#));
        assert!(resolve("deploy.batch").ends_with(r#""apps" has one"#));
    }
}
