//! Structured logs, and traces for a collector.

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{EnvFilter, layer::SubscriberExt, util::SubscriberInitExt};

/// Flushes the traces when dropped.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs go to standard error as JSON lines, filtered by `BERTH_LOG`. Spans are exported only if the standard
    /// variable `OTEL_EXPORTER_OTLP_ENDPOINT` names a collector.
    pub fn start(service: &'static str) -> Result<Self> {
        let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("BERTH_LOG");
        let filter = filter.from_env().context("BERTH_LOG is not a filter such as `info` or `berth_api=debug`")?;
        let provider = std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").map(|_| provider(service)).transpose()?;
        tracing_subscriber::registry()
            .with(filter)
            .with(
                tracing_subscriber::fmt::layer()
                    .json()
                    .flatten_event(true)
                    .with_span_list(false)
                    .with_writer(std::io::stderr),
            )
            .with(
                provider.as_ref().map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer("berth"))),
            )
            .try_init()?;
        Ok(Self(provider))
    }
}

fn provider(service: &'static str) -> Result<SdkTracerProvider> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().build();
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter.context("OTEL_EXPORTER_OTLP_ENDPOINT is not the URL of a collector")?)
        .with_resource(Resource::builder().with_service_name(format!("berth-{service}")).build())
        .build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            // Spans that a collector cannot take by now are not worth a slow stop.
            let _ = provider.shutdown_with_timeout(std::time::Duration::from_secs(1));
        }
    }
}
