# The controller's image: joiner-aws and joiner-kwok, on a base with no shell. The build needs 9 GiB of memory.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# For the label `commit` of karpenter_build_info.
ARG JOINER_COMMIT
RUN cargo build --release --locked --package joiner-aws --package joiner-kwok

# It has the builder's C library, and the CA certificates that AWS is reached with.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/joiner-aws /src/target/release/joiner-kwok /
COPY LICENSE NOTICE /
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/joiner-aws"]
