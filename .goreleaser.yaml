# The archives. "make extras" must have made the images and the boards that they carry.
version: 2
project_name: kubectl-monok8s

snapshot:
  version_template: '{{ trimprefix (envOrDefault "VERSION" "v0.0.0-dev") "v" }}'

builds:
  - main: ./cmd/kubectl-monok8s
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [grpcnotrace]
    ldflags: ["-s -w -X github.com/monok8s/kubectl-monok8s/internal/version.stamp=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "{{ .ProjectName }}_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - {src: bin/images/image-*.tar, strip_parent: true}
      - {src: deploy/alerts.yaml, strip_parent: true}
      - {src: bin/boards, dst: boards}

checksum:
  name_template: checksums.txt

release:
  draft: true
