//! A server's refusal, made fit for status.

use berth_model::ObjectKey;
use kube::core::Status;

use crate::cluster::ApiError;

/// Bytes kept at each end. A validation error quotes the whole value between the field and the cause.
const KEPT: usize = 400;

pub fn describe(key: &ObjectKey, error: &ApiError) -> String {
    let message = match error {
        ApiError::Refused { status, .. } if key.is("", "Secret") => without_values(status),
        _ => error.to_string(),
    };
    if message.len() <= 2 * KEPT {
        return message;
    }
    let (head, tail) = (message.floor_char_boundary(KEPT), message.ceil_char_boundary(message.len() - KEPT));
    format!("{} … {}", &message[..head], &message[tail..])
}

/// Free text may quote a value in any encoding, so only the parts that never hold one are kept.
fn without_values(status: &Status) -> String {
    let mut message =
        format!("the cluster refused the Secret with {} {}", status.code, status.reason).trim().to_owned();
    if let Some((webhook, _)) =
        status.message.strip_prefix("admission webhook \"").and_then(|rest| rest.split_once('"'))
    {
        return format!("{message}: denied by the webhook {webhook}");
    }
    for cause in status.details.iter().flat_map(|details| &details.causes).filter(|cause| !cause.field.is_empty()) {
        let why = if cause.message.contains("field is immutable") { "field is immutable" } else { &cause.reason };
        message += &format!("; {}: {why}", cause.field);
    }
    message
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refused_secret_is_described_without_its_values() {
        let causes = json!([{"field": "data[key]", "reason": "FieldValueInvalid", "message": "Invalid: hunter2"}]);
        let status = json!({"code": 422, "reason": "Invalid", "message": "bad hunter2", "details": {"causes": causes}});
        let error = ApiError::refused(serde_json::from_value(status).unwrap());
        assert_eq!(
            describe(&ObjectKey::new("", "Secret", "a", "b"), &error),
            "the cluster refused the Secret with 422 Invalid; data[key]: FieldValueInvalid"
        );
    }

    #[test]
    fn a_long_refusal_keeps_the_field_and_the_cause() {
        let error = ApiError::Silent(format!("spec.template: {}: field is immutable", "é".repeat(5000)));
        let message = describe(&ObjectKey::default(), &error);
        assert!(message.starts_with("spec.template") && message.ends_with("immutable") && message.len() < 900);
    }
}
