# A Flink job runs whole on one cluster, so it has no replicas and its requests cover all its pods.
apiVersion: berth.dev/v1alpha1
kind: KindRule
metadata:
  name: flink-deployment
spec:
  group: flink.apache.org
  kind: FlinkDeployment
  podTemplatePath: /spec/podTemplate
  requests: >-
    {"cpu": double(self.spec.jobManager.resource.cpu)
      + double(self.spec.taskManager.resource.cpu) * double(self.spec.taskManager.?replicas.orValue(1))}
  dependencies: >-
    has(self.spec.serviceAccount)
      ? [{"apiVersion": "v1", "kind": "ServiceAccount", "name": self.spec.serviceAccount}] : []
  healthy: self.?status.?jobStatus.?state.orValue("") in ["RUNNING", "FINISHED"]
  status:
    - {path: /status/jobStatus, with: Worst}
    - {path: /status/taskManager/replicas, with: Sum}
