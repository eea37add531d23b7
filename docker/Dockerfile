# From the repository's root: docker build -f docker/Dockerfile -t hermes-bridge .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev libkrb5-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --profile dist --locked --features kerberos --bin hermes-bridge \
    && cp target/dist/hermes-bridge /hermes-bridge
COPY docker/assemble /assemble
RUN /assemble /hermes-bridge /image && mkdir /state

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /state /var/lib/hermes-bridge
USER 65532:65532
ENV PATH=/usr/local/bin HERMES_BRIDGE_CONFIG=/etc/hermes-bridge/bridge.toml
EXPOSE 4000-4050 4100-4150 4200-4250 4300
# With --admin, a config file that is broken for the moment does not fail a bridge that runs on.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["hermes-bridge", "health", "--admin", "127.0.0.1:4300"]
ENTRYPOINT ["hermes-bridge"]
CMD ["run"]
