//! Things between Berth and a cluster's storage: a mutating webhook, and a proxy that sheds load.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Request,
    response::IntoResponse,
    serve::Listener,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use berth_model::{ApplyPolicy, CopyState, rules::DriftMode};
use berth_proto::v1::Credentials;
use berth_service::credentials::{self, CA, CERTIFICATE, CERTIFICATE_KEY};
use http::{Method, StatusCode, header};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    time::Instant,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::task::AbortOnDropHandle;

use super::{member::*, rig::*};

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

struct Server {
    url: String,
    authority: String,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

#[allow(deprecated, reason = "the workspace is built with ring, and no other provider")]
async fn serve(routes: Router) -> Server {
    let dir = tempfile::tempdir().unwrap();
    credentials::generate(dir.path(), &[]).unwrap();
    let chain = vec![CertificateDer::from_pem_file(dir.path().join(CERTIFICATE)).unwrap()];
    let key = PrivateKeyDer::from_pem_file(dir.path().join(CERTIFICATE_KEY)).unwrap();
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    Server {
        url: format!("https://{}", listener.local_addr().unwrap()),
        authority: credentials::read(dir.path(), CA).unwrap(),
        _task: AbortOnDropHandle::new(tokio::spawn(
            axum::serve(Tls(listener, Arc::new(config).into()), routes).into_future(),
        )),
    }
}

#[tokio::test]
async fn a_copy_whose_image_a_webhook_rewrites_settles_after_one_write_and_still_takes_edits() {
    let member = Member::shared().await;
    let writes = Arc::new(Mutex::new(0));
    let counted = writes.clone();
    let webhook = serve(Router::new().fallback(async move |body: Bytes| {
        let request = serde_json::from_slice::<Value>(&body).unwrap()["request"].take();
        *counted.lock() += u32::from(request["name"] == "web" && request["dryRun"] != true);
        let mirrored = format!("mirror/{}", image(&request["object"]).trim_start_matches("mirror/"));
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": mirrored}]);
        let patch = STANDARD.encode(patch.to_string());
        let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        ([(header::CONTENT_TYPE, "application/json")], review.to_string())
    }))
    .await;
    let webhooks = json!({"webhooks": [{
        "name": "mirror.example.org", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": webhook.url, "caBundle": STANDARD.encode(&webhook.authority)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "mutated"}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
    }]});
    member
        .apply(&object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "mirror", webhooks))
        .await;
    member.apply(&namespace("mutated")).await;
    until!(image(&member.apply(&deployment("mutated", "probe", "app:1")).await) == "mirror/app:1");

    let mut rig = Rig::start(Some(&member.credentials)).await;
    for (round, drift) in [(1, DriftMode::Repair), (2, DriftMode::Report)] {
        let web = deployment("mutated", "web", &format!("app:{round}"));
        let bound = kept(ApplyPolicy { drift, ..ApplyPolicy::default() }, rig.bound(&[&web]));
        *writes.lock() = 0;
        rig.bind(bound.clone()).await;
        let version = member.version(&web).await;
        rig.settle("mutated").await;
        assert_eq!(*writes.lock(), 1);

        // A restart may try a create, which the webhook hears of before the server refuses it.
        rig.restart().await;
        assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Applied);
        assert_eq!(image(&member.get(&web).await), format!("mirror/app:{round}"));
        assert_eq!(member.version(&web).await, version);
    }
}

#[tokio::test]
async fn a_429_is_waited_out_for_as_long_as_it_asks_and_is_no_failure() {
    let member = Member::shared().await;
    member.apply(&namespace("throttled")).await;
    let writes = Arc::new(Mutex::new(Vec::new()));
    let (noted, client) = (writes.clone(), kube::Client::try_from(member.cluster.config()).unwrap());
    let proxy = serve(Router::new().fallback(async move |request: Request| {
        let (mut head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        if head.method == Method::PATCH && head.uri.path().contains("/configmaps/") {
            noted.lock().push(Instant::now());
            if noted.lock().len() == 1 {
                return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "3")]).into_response();
            }
        }
        head.headers.remove(header::HOST);
        client.send(Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
    }))
    .await;

    let (server, certificate_authority) = (proxy.url.clone(), proxy.authority.clone());
    let mut rig = Rig::start(Some(&Credentials { server, certificate_authority, ..member.credentials.clone() })).await;
    rig.deliver(&[&config("throttled", "a", json!({}))]).await;
    let writes = writes.lock();
    assert!(writes.len() == 2 && writes[1] - writes[0] >= Duration::from_secs(3), "{writes:?}");
}
