//! Storing the way to reach a cluster.

use berth_model::{ClusterName, Fault, ObjectKey};
use berth_proto::{refusal, v1};
use berth_service::Caller;
use berth_store::{Deed, feeds::Credentials};
use tonic::{Status, transport::Uri};

use crate::Api;

impl Api {
    pub(crate) async fn store_credentials(
        &self,
        caller: &Caller,
        request: v1::SetCredentialsRequest,
    ) -> Result<v1::SetCredentialsResponse, Status> {
        let faults = faults(&request);
        if !faults.is_empty() {
            return Err(refusal(&faults));
        }
        let cluster = ClusterName::from(request.cluster);
        let mut writer = self.store.begin().await?.lock::<Credentials>().await?;
        let stored = writer.get(std::slice::from_ref(&cluster)).await?.pop().and_then(|row| row.value);
        if stored == request.credentials {
            return Ok(v1::SetCredentialsResponse {});
        }
        if !request.replaces_token.is_empty() && stored.is_none_or(|stored| stored.token != request.replaces_token) {
            return Err(Status::aborted(format!("the credentials of {cluster} have been replaced meanwhile")));
        }
        let action = if request.credentials.is_some() { "CredentialsSet" } else { "CredentialsRemoved" };
        writer
            .audit(&caller.name, &[Deed { action, subject: Some(&ObjectKey::of_cluster(&cluster)), detail: "" }])
            .await?;
        writer.commit([(&cluster, request.credentials.as_ref())]).await?;
        tracing::info!(%cluster, removed = request.credentials.is_none(), "credentials changed");
        Ok(v1::SetCredentialsResponse {})
    }
}

fn faults(request: &v1::SetCredentialsRequest) -> Vec<Fault> {
    let is_url = |text: &str, schemes: &[&str]| {
        text.parse::<Uri>().is_ok_and(|url| url.scheme_str().is_some_and(|scheme| schemes.contains(&scheme)))
    };
    let named = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let mut checks = vec![(
        "cluster",
        !request.cluster.is_empty() && request.cluster.chars().all(named),
        "must be a Cluster's name",
    )];
    if let Some(given) = &request.credentials {
        let (authority, account) = (&given.certificate_authority, &given.service_account);
        let printable = !given.token.is_empty() && given.token.chars().all(|c| c.is_ascii_graphic());
        checks.extend([
            ("credentials.server", is_url(&given.server, &["https"]), "must be an https:// URL"),
            ("credentials.token", printable, "must be given, in printable ASCII without spaces"),
            (
                "credentials.certificate_authority",
                authority.is_empty() || authority.contains("-----BEGIN "),
                "must be PEM",
            ),
            ("credentials.service_account", account.is_empty() || account.contains('/'), "must be namespace/name"),
            (
                "credentials.proxy_url",
                given.proxy_url.is_empty() || is_url(&given.proxy_url, &["http", "https"]),
                "must be an http:// or https:// URL",
            ),
        ]);
    }
    checks.into_iter().filter(|(_, holds, _)| !holds).map(|(field, _, cause)| Fault::new(field, cause)).collect()
}
