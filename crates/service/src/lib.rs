//! What every Berth service needs: settings, TLS, tokens, telemetry, probes and shutdown.
