//! The verbs of a person at the command line.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{ResourceExt, api::ListParams};

use crate::rig::{Rig, deployment_with};

pub fn version(name: &str, tag: &str) -> String {
    deployment_with(name, 1, &format!("image: 'example.org/app:{tag}'"))
}

impl Rig {
    async fn run(&self, line: &str) -> (bool, String, String) {
        let output = self.fleet.command().unwrap().args(line.split_whitespace()).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.success(), text(output.stdout), text(output.stderr))
    }

    /// What a command that must succeed printed.
    pub async fn berth(&self, line: &str) -> String {
        let (succeeded, out, err) = self.run(line).await;
        assert!(succeeded, "berth {line}: {out}{err}");
        out
    }

    /// All that a command printed, which must fail and give this cause.
    pub async fn refused(&self, line: &str, cause: &str) -> String {
        let (succeeded, out, err) = self.run(line).await;
        assert!(!succeeded && err.contains(cause), "berth {line} should fail with {cause:?}: {out}{err}");
        out + &err
    }

    /// The image tag of a Deployment on each member that has it.
    pub async fn tags(&self, name: &str) -> String {
        let mut tags = Vec::new();
        for member in self.fleet.members() {
            let copy = self.on::<Deployment>(member.name()).get_opt(name).await.unwrap();
            let image = copy.and_then(|copy| copy.spec?.template.spec?.containers.pop()?.image);
            tags.extend(image.map(|image| image.rsplit(':').next().unwrap().to_owned()));
        }
        tags.join(" ")
    }

    /// The UIDs of the namespace's pods on a member.
    pub async fn pods(&self, member: &str) -> Vec<String> {
        let pods = self.on::<Pod>(member).list(&ListParams::default()).await.unwrap();
        pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).filter_map(ResourceExt::uid).collect()
    }
}
