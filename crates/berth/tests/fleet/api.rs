//! The public API's own promises.

use berth_proto::{
    v1::{self, applied::Outcome, wait_request::Until},
    violations,
};
use berth_sandbox::Tool;
use itertools::Itertools;
use tonic::Code;

use crate::rig::{Rig, deployment, deployment_with, object, on_shared_fleet, placement};

fn config_map(name: &str, tier: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, labels: {{tier: {tier}}}}}\n")
}

fn filter(rig: &Rig, label_selector: &str) -> Option<v1::Filter> {
    Some(v1::Filter {
        namespace: Some(rig.namespace.clone()),
        label_selector: label_selector.into(),
        ..Default::default()
    })
}

fn names(objects: &[v1::Object]) -> Vec<&str> {
    objects.iter().map(|object| object.key.as_ref().unwrap().name.as_str()).collect()
}

#[test]
fn one_bad_manifest_is_named_and_nothing_of_its_apply_is_stored() {
    on_shared_fleet("atomic", async |rig| {
        let text = config_map("good", "a") + &deployment("web", 1).replace("replicas:", "replcas:");
        let error = rig.try_apply(&text).await.unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        let fault = violations(&error).remove(0);
        assert!(fault.starts_with("test.yaml:10: Deployment atomic/web: spec.replcas: unknown field"), "{fault}");
        assert_eq!(rig.try_get("ConfigMap/good").await.unwrap_err().code(), Code::NotFound);

        let many = (0..500).map(|number| object("v1", "ConfigMap", &format!("c{number}"), "dta: {}")).join("");
        let error = rig.try_apply(&many).await.unwrap_err();
        assert!(error.message().ends_with("(and 499 more)"), "{error}");
    });
}

#[test]
fn applying_again_changes_only_what_differs() {
    on_shared_fleet("again", async |rig| {
        rig.apply(&(config_map("same", "a") + &config_map("edited", "a"))).await;
        let text = config_map("same", "a") + &config_map("edited", "b") + &config_map("new", "a");
        let applied = rig.try_apply(&text).await.unwrap().objects;
        let outcomes = applied.iter().map(|object| (object.outcome(), object.generation)).collect_vec();
        assert_eq!(outcomes, [(Outcome::Unchanged, 1), (Outcome::Configured, 2), (Outcome::Created, 1)]);
    });
}

#[test]
fn a_call_without_the_right_token_is_refused() {
    on_shared_fleet("credentials-of-calls", async |rig| {
        let service = std::fs::read_to_string(rig.fleet.credentials_dir().join("service.token")).unwrap();
        for (token, code) in
            [("", Code::Unauthenticated), ("guess", Code::Unauthenticated), (&service, Code::PermissionDenied)]
        {
            let connection = rig.fleet.connect(token).unwrap();
            assert_eq!(connection.berth().list(v1::ListRequest::default()).await.unwrap_err().code(), code);
        }
    });
}

#[test]
fn a_list_is_paged_and_selected() {
    on_shared_fleet("paged", async |rig| {
        rig.apply(&(0..25).map(|n| config_map(&format!("c{n:02}"), ["even", "odd"][n % 2])).join("")).await;
        let (mut pages, mut page_token) = (Vec::new(), String::new());
        loop {
            let request =
                v1::ListRequest { filter: filter(&rig, "tier=odd"), page_size: 5, page_token, omit_manifests: false };
            let page = rig.client().list(request).await.unwrap().into_inner();
            pages.push(names(&page.objects).join(" "));
            page_token = page.next_page_token;
            if page_token.is_empty() {
                break;
            }
        }
        assert_eq!(pages, ["c01 c03 c05 c07 c09", "c11 c13 c15 c17 c19", "c21 c23"]);
    });
}

#[test]
fn a_watch_resumes_with_what_it_missed() {
    on_shared_fleet("watched", async |rig| {
        let watch = async |resume_token| {
            let request = v1::WatchRequest { filter: filter(&rig, "tier=a"), resume_token, omit_manifests: false };
            let mut stream = rig.client().watch(request).await.unwrap().into_inner();
            let mut all = v1::WatchResponse::default();
            while all.resume_token.is_empty() {
                let message = stream.message().await.unwrap().unwrap();
                all.reset |= message.reset;
                all.objects.extend(message.objects);
                all.removed.extend(message.removed);
                all.resume_token = message.resume_token;
            }
            all
        };
        rig.apply(&["deleted", "relabelled", "untouched"].map(|name| config_map(name, "a")).join("")).await;
        rig.settle().await;
        let first = watch(String::new()).await;
        assert!(first.reset);
        assert_eq!(names(&first.objects), ["deleted", "relabelled", "untouched"]);

        rig.delete("ConfigMap/deleted").await;
        rig.apply(&(config_map("relabelled", "b") + &config_map("added", "a"))).await;
        let second = watch(first.resume_token).await;
        assert!(!second.reset);
        assert_eq!(names(&second.objects), ["added"]);
        assert_eq!(second.removed, [rig.key("ConfigMap/deleted"), rig.key("ConfigMap/relabelled")]);
        assert!(watch(format!("{0}.{0}", i64::MAX)).await.reset);
    });
}

#[test]
fn a_wait_counts_the_latest_edit_of_the_placement_and_says_what_it_lacks() {
    on_shared_fleet("waited", async |rig| {
        rig.apply(&(deployment("web", 1) + &placement("web", "web", "clusters: [{names: [member-1]}]"))).await;
        rig.ready("Deployment/web").await;
        rig.apply(&placement("web", "web", "clusters: [{names: [member-1, member-2]}]")).await;
        rig.ready("Deployment/web").await;
        assert_eq!(rig.spread("web").await, "member-1:1/1 member-2:1/1");

        rig.apply(&deployment_with("web", 1, "image: 'example.org/app:never-ready'")).await;
        rig.settle().await;
        let request = v1::WaitRequest { keys: vec![rig.key("Deployment/web")], until: None, timeout_millis: 2000 };
        let error = rig.client().wait(request).await.unwrap_err();
        assert_eq!(error.code(), Code::DeadlineExceeded);
        assert!(error.message().contains("Deployment waited/web (Progressing: member-"), "{error}");

        rig.delete("Deployment/web").await;
        rig.wait(vec![rig.key("Deployment/web")], Some(Until::Deleted(true))).await;
        assert_eq!(rig.spread("web").await, "");
    });
}

#[test]
fn deleting_a_namespace_deletes_what_is_in_it() {
    on_shared_fleet("doomed", async |rig| {
        rig.apply(
            &(object("v1", "Namespace", "doomed", "")
                + &deployment("web", 1)
                + &placement("web", "web", "clusters: [{}]")),
        )
        .await;
        rig.ready("Deployment/web").await;
        rig.delete("Namespace/doomed").await;
        assert_eq!(rig.try_get("Placement/web").await.unwrap_err().code(), Code::NotFound);
        rig.until_spread("web", "").await;
    });
}

#[test]
fn grpcurl_needs_nothing_but_a_token_and_the_ca() {
    on_shared_fleet("grpcurl", async |rig| {
        let grpcurl = async |data: serde_json::Value, method: &str| {
            let output = tokio::process::Command::new(Tool::Grpcurl.program("grpcurl").await.unwrap())
                .arg("-cacert")
                .arg(rig.fleet.ca_path())
                .args(["-H", &format!("authorization: Bearer {}", rig.fleet.admin_token().unwrap())])
                .args(["-d", &data.to_string(), rig.fleet.api_url().trim_start_matches("https://"), method])
                .output();
            let output = output.await.unwrap();
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        let apply =
            |text: String| serde_json::json!({"namespace": "grpcurl", "files": [{"name": "a.yaml", "text": text}]});
        let created = grpcurl(apply(config_map("conf", "a")), "berth.v1.Berth/Apply").await;
        assert!(created.contains("OUTCOME_CREATED"), "{created}");
        let refused = grpcurl(apply(config_map("conf", "[a]")), "berth.v1.Berth/Apply").await;
        assert!(refused.contains("InvalidArgument") && refused.contains("fieldViolations"), "{refused}");
    });
}
