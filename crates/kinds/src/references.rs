//! The objects that a pod names.

use serde_json::Value;

use crate::pointer::Read;

pub(crate) const CONFIG_MAP: &str = "ConfigMap";
pub(crate) const SECRET: &str = "Secret";
pub(crate) const CLAIM: &str = "PersistentVolumeClaim";

/// The kind and name of each core object that a pod spec needs, with repeats. Names may be empty.
pub(crate) fn of_pod(spec: &Value) -> Vec<(&'static str, &str)> {
    let mut found = Vec::new();
    for container in ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|list| spec[list].items())
    {
        for variable in container["env"].items() {
            found.push((CONFIG_MAP, variable["valueFrom"]["configMapKeyRef"]["name"].text()));
            found.push((SECRET, variable["valueFrom"]["secretKeyRef"]["name"].text()));
        }
        for source in container["envFrom"].items() {
            found.push((CONFIG_MAP, source["configMapRef"]["name"].text()));
            found.push((SECRET, source["secretRef"]["name"].text()));
        }
    }
    for (driver, source) in spec["volumes"].items().iter().flat_map(Read::entries) {
        match driver.as_str() {
            "configMap" => found.push((CONFIG_MAP, source["name"].text())),
            "secret" | "azureFile" => found.push((SECRET, source["secretName"].text())),
            "csi" => found.push((SECRET, source["nodePublishSecretRef"]["name"].text())),
            "cephfs" | "cinder" | "flexVolume" | "iscsi" | "rbd" | "scaleIO" | "storageos" => {
                found.push((SECRET, source["secretRef"]["name"].text()));
            }
            "persistentVolumeClaim" => found.push((CLAIM, source["claimName"].text())),
            "projected" => {
                for part in source["sources"].items() {
                    found.push((CONFIG_MAP, part["configMap"]["name"].text()));
                    found.push((SECRET, part["secret"]["name"].text()));
                }
            }
            _ => {}
        }
    }
    found.extend(spec["imagePullSecrets"].items().iter().map(|secret| (SECRET, secret["name"].text())));
    // `serviceAccount` is the older spelling, which Kubernetes still honours.
    let account = ["serviceAccountName", "serviceAccount"].map(|field| spec[field].text());
    let account = account.into_iter().find(|name| !name.is_empty());
    found.extend(account.filter(|&name| name != "default").map(|name| ("ServiceAccount", name)));
    found
}
