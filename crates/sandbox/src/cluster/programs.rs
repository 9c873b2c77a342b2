//! The command lines of the Kubernetes programs, for each role that a cluster can have.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use berth_service::credentials::{ADMIN_TOKEN, CA, CERTIFICATE, CERTIFICATE_KEY};

use super::Role;
use super::etcd::{CLIENT_URL, Etcd};
use crate::credentials::Credentials;
use crate::launch::Launch;
use crate::run_dir::write_private;
use crate::tools::Tool;

const SIGNING_KEY: &str = "service-accounts.key";
const VERIFYING_KEY: &str = "service-accounts.pub";

/// Admission that waits for a controller which only a full member runs.
const NEEDS_CONTROLLERS: &[&str] = &["ServiceAccount", "StorageObjectInUseProtection", "TaintNodesByCondition"];

/// Admission by which one object on the hub would change or block another. There they are all only cargo.
const ACTS_ON_CARGO: &[&str] = &[
    "DefaultIngressClass",
    "DefaultStorageClass",
    "DefaultTolerationSeconds",
    "LimitRanger",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionWebhook",
    "PersistentVolumeClaimResize",
    "PodSecurity",
    "Priority",
    "ResourceQuota",
    "RuntimeClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionWebhook",
];

pub(super) async fn api_server(
    name: &str,
    role: Role,
    listen: SocketAddr,
    etcd: &Etcd,
    keys: &Credentials,
) -> Result<Launch> {
    if !keys.path(SIGNING_KEY).exists() {
        let key = rcgen::KeyPair::generate()?;
        write_private(&keys.path(VERIFYING_KEY), key.public_key_pem())?;
        write_private(&keys.path(SIGNING_KEY), key.serialize_pem())?;
    }
    let tokens = keys.path("tokens.csv");
    write_private(&tokens, format!("{},admin,admin,system:masters\n", keys.read(ADMIN_TOKEN)?))?;

    // The ranges differ so that a cluster IP which leaks from the hub to a member is refused there.
    let (services, admission_off) = match role {
        Role::Hub => ("10.43.0.0/16", [NEEDS_CONTROLLERS, ACTS_ON_CARGO].concat()),
        Role::Bare => ("10.96.0.0/16", NEEDS_CONTROLLERS.to_vec()),
        Role::Full => ("10.96.0.0/16", Vec::new()),
    };
    Ok(Launch::new(Tool::Kubernetes.program("kube-apiserver").await?)
        .cwd(etcd.home())
        .flag("etcd-servers", CLIENT_URL)
        .flag("etcd-prefix", format!("/{name}"))
        .flag("bind-address", listen.ip().to_string())
        .flag("advertise-address", "127.0.0.1")
        .flag("secure-port", listen.port().to_string())
        .flag("endpoint-reconciler-type", "none")
        .flag("tls-cert-file", keys.path(CERTIFICATE))
        .flag("tls-private-key-file", keys.path(CERTIFICATE_KEY))
        .flag("token-auth-file", tokens)
        .flag("authorization-mode", "RBAC")
        .flag("service-account-issuer", "https://kubernetes.default.svc")
        .flag("service-account-key-file", keys.path(VERIFYING_KEY))
        .flag("service-account-signing-key-file", keys.path(SIGNING_KEY))
        .flag("service-cluster-ip-range", services)
        .flag("disable-admission-plugins", admission_off.join(","))
        .flag("allow-privileged", "true")
        // The estimate waits for progress notifications, which this etcd does not send, and logs each timeout.
        .flag("feature-gates", "SizeBasedListCostEstimate=false")
        .flag("profiling", "false"))
}

pub(super) async fn controllers(role: Role, without: &[&str], kubeconfig: &Path, keys: &Credentials) -> Result<Launch> {
    let usual = match role {
        Role::Full => "*",
        Role::Hub => "namespace,garbagecollector,ttl-after-finished",
        Role::Bare => "namespace,garbagecollector",
    };
    // The first mention of a controller wins.
    let controllers: String = without.iter().map(|name| format!("-{name},")).chain([usual.to_owned()]).collect();
    Ok(api_client("kube-controller-manager", kubeconfig)
        .await?
        .flag("controllers", controllers)
        .flag("root-ca-file", keys.path(CA))
        .flag("service-account-private-key-file", keys.path(SIGNING_KEY))
        // Otherwise it creates this folder under /usr.
        .flag("flex-volume-plugin-dir", keys.path("volume-plugins")))
}

pub(super) async fn scheduler(kubeconfig: &Path) -> Result<Launch> {
    api_client("kube-scheduler", kubeconfig).await
}

async fn api_client(program: &str, kubeconfig: &Path) -> Result<Launch> {
    Ok(Launch::new(Tool::Kubernetes.program(program).await?)
        .flag("kubeconfig", kubeconfig)
        .flag("leader-elect", "false")
        .flag("secure-port", "0")
        .flag("kube-api-qps", "500")
        .flag("kube-api-burst", "1000")
        // This etcd cannot back streaming lists.
        .flag("feature-gates", "WatchListClient=false"))
}
