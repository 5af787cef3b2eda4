FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin rowveil --bin rowveil-operator \
    && cp target/release/rowveil target/release/rowveil-operator /usr/local/bin/

# The C library, CA certificates and time zones; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/rowveil /usr/local/bin/rowveil-operator /usr/local/bin/
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["rowveil"]
