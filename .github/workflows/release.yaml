name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      VERSION: ${{ github.ref_name }}
      GITHUB_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make test
      - name: Draft the release, with its archives and krew manifest
        run: |
          "$(hack/tool goreleaser)/goreleaser" release --clean
          hack/dist manifest
          gh release upload "$VERSION" dist/monok8s.yaml
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Push the image for both architectures
        run: |
          for arch in amd64 arm64; do
            mkdir -p "bin/image/linux/$arch"
            tar -xzf "dist/kubectl-monok8s_${VERSION}_linux_$arch.tar.gz" -C "bin/image/linux/$arch"
          done
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --file Dockerfile \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:$VERSION" bin/image
