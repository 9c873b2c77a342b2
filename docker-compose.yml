# Postgres and each of Berth's services in a container of its own. See docs/local-fleet.md.
name: berth

x-image: &image
  image: ${BERTH_IMAGE:-berth:local}
  pull_policy: never
  read_only: true
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *image
  restart: unless-stopped
  cap_drop: [ALL]
  healthcheck:
    test: [CMD, berth, probe]
    interval: 5s
    timeout: 3s
    retries: 3
    start_period: 60s

x-environment: &environment
  BERTH_CREDENTIALS_DIR: /credentials
  BERTH_PROBE_LISTEN: 127.0.0.1:8080

x-server-environment: &server-environment
  <<: *environment
  BERTH_LISTEN: 0.0.0.0:7443
  BERTH_DATABASE_URL: postgres://berth@postgres/berth?sslmode=verify-full&sslrootcert=/credentials/ca.crt
  BERTH_DATABASE_PASSWORD_FILE: /credentials/postgres.password

x-after-postgres: &after-postgres
  postgres: {condition: service_healthy}

services:
  # Everything else starts after this, so the image is built once, here.
  credentials:
    <<: *image
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: ${BERTH_BUILD_TARGET:-source}
      args:
        BUILD_IMAGE: ${BERTH_BUILD_IMAGE:-rust:1.95-bookworm}
        RUNTIME_IMAGE: ${BERTH_RUNTIME_IMAGE:-debian:bookworm-slim}
    user: "0:0"
    network_mode: none
    entrypoint: [share-credentials]
    volumes:
      - credentials:/volumes/all
      - api-credentials:/volumes/api
      - server-credentials:/volumes/server
      - client-credentials:/volumes/client
      - postgres-credentials:/volumes/postgres

  postgres:
    image: ${BERTH_POSTGRES_IMAGE:-postgres:18}
    restart: unless-stopped
    depends_on:
      credentials: {condition: service_completed_successfully}
    # Postgres takes only a key that its own user owns, and that user's id differs between images.
    entrypoint:
      - sh
      - -ec
      - |
        install -o postgres -m 0400 /credentials/tls.crt /credentials/tls.key /tls/
        exec docker-entrypoint.sh postgres -c ssl=on -c ssl_cert_file=/tls/tls.crt -c ssl_key_file=/tls/tls.key
    environment:
      POSTGRES_USER: berth
      POSTGRES_PASSWORD_FILE: /credentials/postgres.password
    tmpfs: ["/tls:mode=0755"]
    shm_size: 256m
    stop_signal: SIGINT
    volumes:
      - postgres-credentials:/credentials:ro
      - postgres:/var/lib/postgresql
    networks: [database]
    healthcheck:
      # Over TCP, because the server that runs briefly during the first start listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=berth]
      interval: 2s
      timeout: 3s
      retries: 5
      start_period: 60s

  api:
    <<: *service
    command: [serve, api]
    depends_on: *after-postgres
    environment:
      <<: *server-environment
      BERTH_CONFIG: /credentials/berth.yaml
    ports: ["127.0.0.1:${BERTH_PORT:-7443}:7443"]
    volumes: ["api-credentials:/credentials:ro"]
    networks: [default, database]

  scheduler:
    <<: *service
    command: [serve, scheduler]
    depends_on: *after-postgres
    environment:
      <<: *server-environment
      BERTH_AGGREGATOR_URL: https://status-aggregator:7443
    volumes: ["server-credentials:/credentials:ro"]
    networks: [default, database]

  status-aggregator:
    <<: *service
    command: [serve, status-aggregator]
    depends_on: *after-postgres
    environment: *server-environment
    volumes: ["server-credentials:/credentials:ro"]
    networks: [default, database]

  binding-sync:
    <<: *service
    command: [serve, binding-sync]
    depends_on: [api, scheduler, status-aggregator]
    environment:
      <<: *environment
      BERTH_API_URL: https://api:7443
      BERTH_SCHEDULER_URL: https://scheduler:7443
      BERTH_AGGREGATOR_URL: https://status-aggregator:7443
    volumes: ["client-credentials:/credentials:ro"]

  # The bridge needs a hub: BERTH_HUB_KUBECONFIG=FILE docker compose --profile hub up
  # A kubeconfig is private to its owner, so root copies it to where the bridge's user can read it.
  hub-kubeconfig:
    <<: *image
    profiles: [hub]
    depends_on:
      credentials: {condition: service_completed_successfully}
    user: "0:0"
    network_mode: none
    entrypoint: [install, --owner=65532, --mode=0400, /source, /hub/kubeconfig]
    volumes:
      - type: bind
        source: ${BERTH_HUB_KUBECONFIG:-./hub.kubeconfig}
        target: /source
        read_only: true
        bind: {create_host_path: false}
      - hub-kubeconfig:/hub

  bridge:
    <<: *service
    profiles: [hub]
    command: [serve, bridge]
    depends_on:
      api: {condition: service_started}
      hub-kubeconfig: {condition: service_completed_successfully}
    environment:
      <<: *environment
      BERTH_API_URL: https://api:7443
      BERTH_HUB_KUBECONFIG: /hub/kubeconfig
    volumes:
      - client-credentials:/credentials:ro
      - hub-kubeconfig:/hub:ro

networks:
  database: {internal: true}

volumes:
  postgres:
  credentials:
  api-credentials:
  server-credentials:
  client-credentials:
  postgres-credentials:
  hub-kubeconfig:
