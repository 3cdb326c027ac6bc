version: "2"

run:
  build-tags: [e2e, bench]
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
      - {path: ^cmd/, linters: [forbidigo]}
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
    # The import graph of docs/architecture.md. Every package may use the shared ones.
    depguard:
      rules:
        base:
          files: ["**/internal/**", "**/pkg/**", "!$test", "!**/testenv/**", "!**/pkg/plugin/**", "!**/internal/install/**", "!**/internal/nodessh/**", "!**/internal/probe/**", "!**/pkg/controller/**", "!**/internal/upgrade/**", "!**/internal/agent/**", "!**/internal/daemon/**"]
          list-mode: lax
          deny: &layered
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/agent, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/apply, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/catalog, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/pkg/controller, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/daemon, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/download, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/election, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/guard, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/health, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/install, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/nodessh, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/pkg/plugin, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/probe, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/ready, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/pkg/render, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/rollout, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/slot, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/tunnel, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/upgrade, desc: see the import graph}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/testenv, desc: see the import graph}
        plugin:
          files: ["**/pkg/plugin/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/install$
            - github.com/monok8s/kubectl-monok8s/internal/probe$
            - github.com/monok8s/kubectl-monok8s/internal/nodessh$
            - github.com/monok8s/kubectl-monok8s/internal/upgrade$
            - github.com/monok8s/kubectl-monok8s/pkg/controller$
            - github.com/monok8s/kubectl-monok8s/internal/agent$
            - github.com/monok8s/kubectl-monok8s/pkg/render$
            - github.com/monok8s/kubectl-monok8s/internal/apply$
            - github.com/monok8s/kubectl-monok8s/internal/ready$
            - github.com/monok8s/kubectl-monok8s/internal/daemon$
            - github.com/monok8s/kubectl-monok8s/internal/health$
            - github.com/monok8s/kubectl-monok8s/internal/catalog$
            - github.com/monok8s/kubectl-monok8s/internal/rollout$
        install:
          files: ["**/internal/install/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/pkg/render$
            - github.com/monok8s/kubectl-monok8s/internal/apply$
            - github.com/monok8s/kubectl-monok8s/internal/ready$
            - github.com/monok8s/kubectl-monok8s/internal/rollout$
        nodessh:
          files: ["**/internal/nodessh/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/pkg/render$
            - github.com/monok8s/kubectl-monok8s/internal/ready$
            - github.com/monok8s/kubectl-monok8s/internal/tunnel$
        probe:
          files: ["**/internal/probe/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/ready$
            - github.com/monok8s/kubectl-monok8s/internal/tunnel$
        controller:
          files: ["**/pkg/controller/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/daemon$
            - github.com/monok8s/kubectl-monok8s/internal/election$
            - github.com/monok8s/kubectl-monok8s/internal/guard$
            - github.com/monok8s/kubectl-monok8s/internal/health$
            - github.com/monok8s/kubectl-monok8s/internal/upgrade$
        upgrade:
          files: ["**/internal/upgrade/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/rollout$
            - github.com/monok8s/kubectl-monok8s/internal/catalog$
        agent:
          files: ["**/internal/agent/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/daemon$
            - github.com/monok8s/kubectl-monok8s/internal/health$
            - github.com/monok8s/kubectl-monok8s/internal/download$
            - github.com/monok8s/kubectl-monok8s/internal/slot$
            - github.com/monok8s/kubectl-monok8s/internal/rollout$
        daemon:
          files: ["**/internal/daemon/**", "!$test"]
          list-mode: lax
          deny: *layered
          allow:
            - github.com/monok8s/kubectl-monok8s/internal/health$
        pure:
          files: ["**/internal/rollout/**", "**/internal/podspec/**", "**/pkg/render/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: os, desc: this package does no I/O}
            - {pkg: net, desc: this package does no I/O}
            - {pkg: github.com/monok8s/kubectl-monok8s/internal/kube, desc: this package does no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: this package does no I/O}
