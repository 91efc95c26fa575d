# A tag such as v0.1.0 publishes the image, the chart and the command-line tools.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - id: names
        name: Check that the tag, the crates and the chart agree on the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" chart/Chart.yaml
          printf 'version=%s\nimage=ghcr.io/%s/joiner\n' "$version" "${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_OUTPUT"
      - run: rustup default 1.95
      - run: cargo test --locked --workspace
        env:
          JOINER_THOROUGH: "1"

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      IMAGE: ${{ needs.test.outputs.image }}:${{ needs.test.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Build the image, and see that it starts
        run: |
          docker build --tag "$IMAGE" --build-arg "JOINER_COMMIT=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm --read-only "$IMAGE" --version
      - name: Build the command-line tools
        run: |
          rustup default 1.95
          .ci/archive dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist/*.tar.gz
      - name: Push the image
        env: {GH_TOKEN: "${{ github.token }}"}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      IMAGE: ${{ needs.test.outputs.image }}
      VERSION: ${{ needs.test.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v5
        with: {path: dist, merge-multiple: true}
      - name: Publish the image for both architectures, the chart that names it, and the tools
        env: {GH_TOKEN: "${{ github.token }}"}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}

          sed -i "s|joiner.sh/image: .*|joiner.sh/image: $IMAGE|" chart/Chart.yaml
          helm template chart --set provider=kwok | grep -F "image: \"$IMAGE:$VERSION\""
          helm package chart --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/joiner-$VERSION.tgz" "oci://${IMAGE%/*}/charts"

          (cd dist && sha256sum joiner-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
