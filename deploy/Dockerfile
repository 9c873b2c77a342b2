# The one image that holds every service. Build it from the repository's root:
#   docker build -f deploy/Dockerfile .                     compiles the source
#   docker build -f deploy/Dockerfile --target prebuilt .   takes ./berth, built elsewhere
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUNTIME_IMAGE} AS runtime
COPY deploy/compose/share-credentials /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["berth"]

# Ahead of the compiling stage, because a builder without BuildKit runs every stage up to its target.
FROM runtime AS prebuilt
COPY berth /usr/local/bin/berth

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY proto proto
COPY migrations migrations
COPY crates crates
RUN cargo build --release --locked --package berth && mv target/release/berth /berth && rm -rf target

FROM runtime AS source
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /berth /usr/local/bin/berth
