# Runs the bridge against a hub of your own, in place of the bundled one and the demo members:
#   BERTH_HUB_KUBECONFIG=FILE docker compose -f docker-compose.yml -f deploy/compose/own-hub.yml up
services:
  hub: {profiles: [bundled]}
  members: {profiles: [bundled]}

  # A kubeconfig is private to its owner, so root copies it to where the bridge's user can read it.
  hub-kubeconfig:
    image: ${BERTH_IMAGE:-berth:local}
    pull_policy: never
    read_only: true
    depends_on:
      credentials: {condition: service_completed_successfully}
    user: "0:0"
    network_mode: none
    entrypoint: [install, --owner=65532, --mode=0400, /source, /hub/kubeconfig]
    volumes:
      - type: bind
        source: ${BERTH_HUB_KUBECONFIG:?give the path of your hub's kubeconfig}
        target: /source
        read_only: true
        bind: {create_host_path: false}
      - hub-kubeconfig:/hub

  bridge:
    depends_on: !override
      api: {condition: service_started}
      hub-kubeconfig: {condition: service_completed_successfully}
