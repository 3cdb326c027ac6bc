version: "2"

run:
  build-tags: [e2e, bench, boards]
  timeout: 20m

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/monok8s/kubectl-monok8s]

linters:
  default: none
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errcheck
    - errorlint
    - forbidigo
    - gocritic
    - govet
    - ineffassign
    - misspell
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - staticcheck
    - unconvert
    - unparam
    - unused
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: ^hack/, linters: [forbidigo, depguard]}
      - {path: ^(cmd|test/e2e/standin)/, linters: [forbidigo]}
  settings:
    forbidigo:
      forbid:
        - {pattern: '^(fmt\.Print.*|os\.Std(out|err))$', msg: print through pkg/plugin's streams}
    staticcheck:
      dot-import-whitelist: [github.com/monok8s/kubectl-monok8s/internal/testenv]
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [github.com/monok8s/kubectl-monok8s/internal/testenv]}]
    # The rules of docs/architecture.md: folders say where code runs.
    depguard:
      rules:
        cli:
          files: ["**/internal/**", "**/pkg/**", "!**/internal/cli/**", "!**/pkg/plugin/**"]
          deny:
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/cli, desc: it runs on the laptop}
            - {pkg: github.com/monok8s/kubectl-monok8s/pkg/plugin, desc: it runs on the laptop}
        controller:
          files: ["**/internal/**", "**/pkg/**", "!**/internal/controller/**", "!**/pkg/controller/**", "!**/pkg/plugin/**"]
          deny:
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/controller, desc: it runs in the controller's pod}
            - {pkg: github.com/monok8s/kubectl-monok8s/pkg/controller, desc: it runs in the controller's pod}
        agent:
          files: ["**/internal/**", "**/pkg/**", "!**/internal/agent/**", "!**/pkg/plugin/**"]
          deny:
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/agent, desc: it runs on the node}
        decisions:
          files: ["**/internal/agent/**", "**/internal/releases/*.go", "**/internal/catalog/*.go", "!$test"]
          deny:
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/rollout, desc: only the controller and the plugin decide}
        policy:
          files: ["**/internal/policy/*.go", "**/internal/control/*.go", "!$test"]
          deny:
            - {pkg: os, desc: this package does no I/O}
            - {pkg: net, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/kube, desc: this package does no I/O}
        pure:
          files: ["**/internal/rollout/*.go", "**/internal/rollout/gate/*.go", "**/internal/releases/*.go", "**/internal/manifest/**", "**/pkg/render/**", "!$test"]
          deny:
            - {pkg: os, desc: this package does no I/O}
            - {pkg: net$, desc: this package does no I/O}
            - {pkg: net/http, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/kube, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/download, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/rollout/cache, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/catalog, desc: this package does no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: this package does no I/O}
