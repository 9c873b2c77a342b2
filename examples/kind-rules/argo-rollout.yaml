# Lets placements divide an Argo Rollout's replicas, and brings along what its pods and its strategy name.
apiVersion: berth.dev/v1alpha1
kind: KindRule
metadata:
  name: argo-rollout
spec:
  group: argoproj.io
  kind: Rollout
  replicasPath: /spec/replicas
  availablePath: /status/availableReplicas
  podTemplatePath: /spec/template
  dependencies: >-
    self.spec.?strategy.?canary.?analysis.?templates.orValue([])
      .filter(t, !t.?clusterScope.orValue(false))
      .map(t, {"apiVersion": "argoproj.io/v1alpha1", "kind": "AnalysisTemplate", "name": t.templateName})
  healthy: self.?status.?phase.orValue("") == "Healthy"
  status:
    - {path: /status/HPAReplicas, with: Sum}
    - {path: /status/pauseConditions, with: Union}
    - path: /status/phase
      expression: >-
        (["Degraded", "Paused", "Progressing", "Healthy"].filter(p, copies.exists(c, c.?phase.orValue("Progressing") == p))
          + ["Progressing"])[0]
  # A pause made on one cluster, with `kubectl argo rollouts pause`, is not undone.
  memberOwned: [/spec/paused]
