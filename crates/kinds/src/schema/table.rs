//! The kinds that Kubernetes itself serves.

use std::{
    any::TypeId,
    collections::HashMap,
    sync::{LazyLock, OnceLock},
};

use k8s_openapi::{
    NamespaceResourceScope, Resource,
    api::{
        admissionregistration as admission, apiserverinternal, apps, authentication, authorization, autoscaling, batch,
        certificates, coordination, core, discovery, events, flowcontrol, networking, node, policy, rbac, resource,
        scheduling, storage, storagemigration,
    },
    apiextensions_apiserver::pkg::apis::apiextensions,
    kube_aggregator::pkg::apis::apiregistration,
    schemars::JsonSchema,
};

use super::shape::Shape;

/// A built-in kind.
#[derive(Debug)]
pub struct BuiltinKind {
    pub group: &'static str,
    /// The preferred version.
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
    pub(super) versions: Vec<Version>,
}

#[derive(Debug)]
pub(super) struct Version {
    pub api_version: &'static str,
    generate: fn() -> Shape,
    shape: OnceLock<Shape>,
}

impl Version {
    fn of<K: Resource + JsonSchema>() -> Self {
        Self { api_version: K::API_VERSION, generate: Shape::of::<K>, shape: OnceLock::new() }
    }

    pub fn shape(&self) -> &Shape {
        self.shape.get_or_init(self.generate)
    }
}

impl BuiltinKind {
    /// Every `apiVersion` in which it is served.
    pub fn api_versions(&self) -> impl Iterator<Item = &'static str> {
        self.versions.iter().map(|version| version.api_version)
    }

    fn of<K: Resource<Scope: 'static>>(short_names: &'static [&'static str], versions: Vec<Version>) -> Self {
        Self {
            group: K::GROUP,
            version: K::VERSION,
            kind: K::KIND,
            plural: K::URL_PATH_SEGMENT,
            short_names,
            namespaced: TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>(),
            versions,
        }
    }
}

/// Each row is a module with its versions, preferred first, and then its kinds with their short names.
macro_rules! kinds {
    ($($group:ident $versions:tt: $($kind:ident $($short:literal)*),+;)+) => {
        vec![$($(kinds!(@one $group $versions $kind $($short)*)),+),+]
    };
    (@one $group:ident [$preferred:ident $($other:ident)*] $kind:ident $($short:literal)*) => {
        BuiltinKind::of::<$group::$preferred::$kind>(
            &[$($short),*],
            vec![Version::of::<$group::$preferred::$kind>() $(, Version::of::<$group::$other::$kind>())*],
        )
    };
}

static KINDS: LazyLock<Vec<BuiltinKind>> = LazyLock::new(|| {
    kinds! {
        core [v1]: Binding, ComponentStatus "cs", ConfigMap "cm", Endpoints "ep", Event "ev", LimitRange "limits",
            Namespace "ns", Node "no", PersistentVolume "pv", PersistentVolumeClaim "pvc", Pod "po", PodTemplate,
            ReplicationController "rc", ResourceQuota "quota", Secret, Service "svc", ServiceAccount "sa";
        apps [v1]: ControllerRevision, DaemonSet "ds", Deployment "deploy", ReplicaSet "rs", StatefulSet "sts";
        admission [v1]: MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
            ValidatingWebhookConfiguration;
        admission [v1beta1 v1alpha1]: MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding;
        apiextensions [v1]: CustomResourceDefinition "crd" "crds";
        apiregistration [v1]: APIService;
        apiserverinternal [v1alpha1]: StorageVersion;
        authentication [v1]: SelfSubjectReview, TokenReview;
        authorization [v1]: LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview,
            SubjectAccessReview;
        autoscaling [v2 v1]: HorizontalPodAutoscaler "hpa";
        batch [v1]: CronJob "cj", Job;
        certificates [v1]: CertificateSigningRequest "csr";
        certificates [v1beta1 v1alpha1]: ClusterTrustBundle;
        certificates [v1alpha1]: PodCertificateRequest;
        coordination [v1]: Lease;
        coordination [v1beta1 v1alpha2]: LeaseCandidate;
        discovery [v1]: EndpointSlice;
        events [v1]: Event;
        flowcontrol [v1]: FlowSchema, PriorityLevelConfiguration;
        networking [v1]: Ingress "ing", IngressClass, NetworkPolicy "netpol";
        networking [v1 v1beta1]: IPAddress "ip", ServiceCIDR;
        node [v1]: RuntimeClass;
        policy [v1]: PodDisruptionBudget "pdb";
        rbac [v1]: ClusterRole, ClusterRoleBinding, Role, RoleBinding;
        resource [v1 v1beta2 v1beta1]: DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice;
        resource [v1alpha3]: DeviceTaintRule;
        scheduling [v1]: PriorityClass "pc";
        storage [v1]: CSIDriver, CSINode, CSIStorageCapacity, StorageClass "sc", VolumeAttachment;
        storage [v1 v1beta1 v1alpha1]: VolumeAttributesClass "vac";
        storagemigration [v1alpha1]: StorageVersionMigration;
    }
});

/// Every built-in kind, the core group first.
pub fn builtin_kinds() -> &'static [BuiltinKind] {
    &KINDS
}

pub fn builtin_kind(group: &str, kind: &str) -> Option<&'static BuiltinKind> {
    static BY_NAME: LazyLock<HashMap<(&str, &str), usize>> =
        LazyLock::new(|| KINDS.iter().enumerate().map(|(index, kind)| ((kind.group, kind.kind), index)).collect());
    BY_NAME.get(&(group, kind)).map(|&index| &KINDS[index])
}
