# The chart on the node that `node` runs: stand-ins for every image, and requests that fit two cores.
image: {repository: localhost/berth, tag: test}
imagePullPolicy: Never
services:
  api: {resources: &small {requests: {cpu: 20m, memory: 64Mi}}}
  scheduler: {resources: *small}
  status-aggregator: {resources: *small}
  binding-sync: {resources: *small}
  bridge: {resources: *small}
api:
  hosts: [10.200.0.1]
  service: {type: NodePort, nodePort: 30443}
credentials: {kubectlImage: &kubernetes "localhost/kubernetes:test"}
postgres:
  bundled: {enabled: true, image: "localhost/postgres:test"}
hub:
  enabled: true
  url: https://10.200.0.1:30643
  service: {type: NodePort, nodePort: 30643}
  apiServer: {image: *kubernetes}
  controllers: {image: *kubernetes}
  etcd: {bundled: {image: *kubernetes}}
