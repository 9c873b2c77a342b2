# Over values.yaml: nothing bundled and nothing generated. One replica of each lets the single node meet `required`.
services:
  api: &one {replicas: 1}
  scheduler: {autoscaling: {enabled: true, minReplicas: 1}, env: {BERTH_BRAKE_DRAWS: 1000000}}
  status-aggregator: *one
  binding-sync: *one
  bridge: *one
pods: {antiAffinity: required}
credentials: {existingSecret: berth-credentials}
postgres:
  bundled: {enabled: false}
  external:
    host: berth-postgres.berth.svc
    passwordSecret: {name: berth-credentials, key: postgres.password}
    caSecret: {name: berth-credentials}
hub:
  existingSecret: berth-hub-credentials
  apiServer: {replicas: 1}
  etcd:
    external: {endpoints: ["https://10.200.0.1:12379"], tlsSecret: etcd}
networkPolicy:
  apiFrom: [{ipBlock: {cidr: 10.200.0.0/24}}]
