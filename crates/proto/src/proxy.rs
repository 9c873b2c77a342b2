//! Reaching a service through the HTTP proxy that the environment names.

use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use tonic::transport::Uri;

use crate::ConnectError;

/// A connector that asks the proxy for each connection by name, so that nothing but the proxy is looked up here.
/// `None` if `url` is to be reached directly.
pub fn tunnel_to(url: &Uri) -> Result<Option<Tunnel<HttpConnector>>, ConnectError> {
    let variable =
        |names: [&str; 2]| names.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let Some(proxy) = variable(["HTTPS_PROXY", "https_proxy"]) else { return Ok(None) };
    tunnel(url, proxy, variable(["NO_PROXY", "no_proxy"]).unwrap_or_default())
}

fn tunnel(url: &Uri, proxy: String, exceptions: String) -> Result<Option<Tunnel<HttpConnector>>, ConnectError> {
    // The cause could quote the proxy's password.
    let matcher = Matcher::builder().https(proxy).no(exceptions).build_strict().map_err(|_| ConnectError::Proxy)?;
    let Some(proxy) = matcher.intercept(url) else { return Ok(None) };
    if proxy.uri().scheme_str() != Some("http") {
        return Err(ConnectError::Proxy);
    }
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let tunnel = Tunnel::new(proxy.uri().clone(), connector);
    Ok(Some(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_used_unless_the_host_is_excepted_and_refused_unless_it_speaks_http() {
        let url = Uri::from_static("https://berth.example.org:7443");
        let is_used = |proxy: &str, no: &str| tunnel(&url, proxy.into(), no.into()).map(|it| it.is_some()).ok();
        assert_eq!(is_used("http://ada:secret@proxy.example:3128", "other.example"), Some(true));
        assert_eq!(is_used("proxy.example:3128", ""), Some(true));
        assert_eq!(is_used("http://proxy.example:3128", "other.example,.example.org"), Some(false));
        assert_eq!(is_used("socks5://proxy.example", ""), None);
        assert_eq!(is_used("not a URL", ""), None);
    }
}
