//! Reading the audit record, and keeping it bounded.

use std::time::Duration;

use berth_model::Fault;
use berth_proto::{key_of, refusal, v1};
use berth_store::{AuditEntry, AuditFilter};
use tonic::Status;

use crate::Api;

const DEFAULT_PAGE: usize = 500;
const LARGEST_PAGE: usize = 2000;
const TRIM_EVERY: Duration = Duration::from_secs(600);

fn given<'a>(field: &str, text: &'a str) -> Result<Option<&'a str>, Status> {
    if text.contains('\0') {
        return Err(refusal(&[Fault::new(field, "may not hold a NUL")]));
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

impl Api {
    pub(super) async fn audit_page(&self, request: v1::ListAuditRequest) -> Result<v1::ListAuditResponse, Status> {
        let since = given("since", &request.since)?.map(str::parse).transpose();
        let filter = AuditFilter {
            by: given("by", &request.by)?,
            subject: request.subject.as_ref().map(|key| key_of(Some(key))).transpose()?,
            namespace: given("namespace", &request.namespace)?,
            since: since.map_err(|_| refusal(&[Fault::new("since", "must be a time in RFC 3339")]))?,
        };
        let before = given("page_token", &request.page_token)?.map_or(Ok(i64::MAX), str::parse);
        let before = before.map_err(|_| refusal(&[Fault::new("page_token", "it is not one that ListAudit gave")]))?;
        let size = if request.page_size == 0 { DEFAULT_PAGE } else { LARGEST_PAGE.min(request.page_size as usize) };
        let (entries, next) = self.store.audit(&filter, before, size).await?;
        let message = |AuditEntry { at, by, action, subject, detail }| v1::AuditEntry {
            at: format!("{at:.3}"),
            by,
            action,
            subject: subject.as_ref().map(Into::into),
            detail,
        };
        let next_page_token = next.map(|place| place.to_string()).unwrap_or_default();
        Ok(v1::ListAuditResponse { entries: entries.into_iter().map(message).collect(), next_page_token })
    }

    pub(crate) async fn keep_audit_for(self, days: u16) {
        loop {
            if let Err(error) = self.store.trim_audit(Duration::from_secs(u64::from(days) * 24 * 3600)).await {
                tracing::warn!(%error, "old audit entries were not dropped");
            }
            tokio::time::sleep(TRIM_EVERY).await;
        }
    }
}
