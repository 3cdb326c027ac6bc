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
      - run: sudo apt-get update && sudo apt-get install -y mmdebstrap debian-archive-keyring
      - run: make test extras
      - name: Draft the release, with its archives and krew manifest
        run: |
          "$(hack/provide goreleaser)/goreleaser" release --clean
          hack/dist manifest
          gh release upload "$VERSION" dist/monok8s.yaml
      - name: Push the image for both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
          bin/kubectl-monok8s image push "ghcr.io/${GITHUB_REPOSITORY,,}:$VERSION" \
            --archive bin/images/image-amd64.tar --archive bin/images/image-arm64.tar
