# The template of the krew manifest. "make dist" fills in the version, repeats the
# platform for each archive with its real checksum, and writes dist/monok8s.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: monok8s
spec:
  version: ${VERSION}
  homepage: https://github.com/monok8s/kubectl-monok8s
  shortDescription: Install, check and upgrade small remote clusters
  description: |
    Renders, diffs and applies the monok8s controller, an sshd and a node agent.
    Probes the controller's health from afar, opens a shell on any node, and
    rolls an OS image over the nodes, with a fallback to the old one.
  caveats: |
    To begin, run:
      kubectl monok8s image load
      kubectl monok8s install controller agent
    For tab completion, make one link on your PATH:
      ln -s kubectl-monok8s "${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-monok8s"
  platforms:
    - selector:
        matchLabels:
          os: ${OS}
          arch: ${ARCH}
      uri: https://github.com/monok8s/kubectl-monok8s/releases/download/${VERSION}/${ARCHIVE}
      sha256: ${SHA256}
      bin: ${BINARY}
      files:
        - {from: "${BINARY}", to: .}
        - {from: "image-*.tar", to: .}
        - {from: boards, to: .}
        - {from: alerts.yaml, to: .}
        - {from: LICENSE, to: .}
