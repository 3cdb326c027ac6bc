SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

VERSION ?= $(shell hack/version)
DEFAULT_IMAGE := localhost/monok8s/node-control:$(subst +,-,$(VERSION))
IMAGE ?= $(DEFAULT_IMAGE)
ARCH ?= $(shell go env GOARCH)
ARCHIVE ?= dist/image.tar
NODES ?= 0
PLATFORMS ?=
RUN ?= .
SKIP ?=

# One set of flags for every build, so that they share Go's cache.
# gRPC's tracing uses templates, which stop the linker from dropping unused methods, and would add two fifths to the binary.
export GOFLAGS += -trimpath -tags=grpcnotrace
export CGO_ENABLED := 0
LDFLAGS := -s -w -X github.com/monok8s/kubectl-monok8s/internal/version.stamp=$(VERSION)
SCRIPTS := .ci/run $(filter-out hack/tools hack/controlplane hack/pack hack/recording hack/guest,$(wildcard hack/*)) hack/guest/up internal/agent/slot/testdata/make-samples \
  $(addprefix boards/,shared/boot-hook shared/boot-lib.sh shared/deadline-lib.sh program/boot-hook program/distribution-lib.sh shared/install shared/monok8s-boot-deadline.openrc rauc/boot-hook rauc/rauc-backend)
# The race detector needs a C compiler on Linux.
RACE := $(shell command -v "$$(go env CC)" >/dev/null && echo 1 || echo 0)

.PHONY: help build install unit test demo playground recording e2e e2e-slow e2e-oldest bootloaders board-rollouts years bench lint generate check-generated image extras dist clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

build: ## Build bin/kubectl-monok8s
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/kubectl-monok8s

install: ## Install the plugin into Go's bin folder
	go install -ldflags '$(LDFLAGS)' ./cmd/kubectl-monok8s

unit: ## Run the tests that need no API server, in seconds [RUN=regexp]
	GOGC=400 go test -count=1 -tags unit -run '$(RUN)' ./internal/... ./pkg/... ./test/simulation

# The tests build the plugin again. Building it first keeps a cold cache out of their time limit.
test: build ## Run the unit tests, and the integration tests on a real API server [RUN=regexp]
	@[[ $(RACE) == 1 ]] || echo "warning: there is no C compiler, so the race detector is off" >&2
	@# The decisions of rollouts and policies use no goroutines, and the race detector would make their simulations ten times as slow.
	GOGC=400 go test -count=1 -run '$(RUN)' ./test/simulation
	@# The longest package is named first, so that the others run beside it. GOGC trades memory for time.
	assets=$$(hack/provide control-plane); \
	GOGC=400 KUBEBUILDER_ASSETS=$$assets CGO_ENABLED=$(RACE) go test $(if $(filter 1,$(RACE)),-race) -count=1 -timeout=30m -parallel=4 -run '$(RUN)' \
	  ./test/integration $$(go list ./... | grep -vE '/test/simulation$$')

demo: build ## Show the plugin on a throwaway cluster; NODES=2 has real kubelets, and needs root
	@[[ $(NODES) == 0 ]] || $(MAKE) image
	IMAGE=$(IMAGE) hack/demo $(NODES)

playground: build image ## Open a shell in a throwaway cluster, for docs/tutorial.md, as root
	hack/playground shell

recording: build image ## Record a bad image falling back, for the README, as root
	hack/playground record docs/fallback.svg

e2e: build image ## Run the end-to-end tests on real kubelets, as root [RUN=regexp]
	$(MAKE) dist PLATFORMS=linux/$(ARCH)
	go test -c -ldflags '-s -w' -tags e2e -o bin/e2e.test ./test/e2e
	go build -ldflags '-s -w' -tags e2e -o bin/ ./test/e2e/wedged ./test/e2e/standin
	krew=$$(hack/provide krew); prometheus=$$(hack/provide prometheus); PATH=$$krew:$$prometheus:$$PATH IMAGE=$(IMAGE) hack/e2e '$(RUN)'

e2e-slow: ## Run those that take too long for every change, as root
	SUITE=slow $(MAKE) e2e

e2e-oldest: ## Run them on the oldest Kubernetes that is supported [RUN=regexp]
	KUBERNETES=1.31.4 $(MAKE) e2e

bootloaders: ## Boot good and bad images on the emulated boards, with no kubelet [RUN=regexp] [SKIP=regexp]
	GOARCH=amd64 go test -c -ldflags '-s -w' -tags boards -o bin/slot.test ./internal/agent/slot
	go test -c -ldflags '-s -w' -tags boards -o bin/boards.test ./test/boards
	hack/os prepare
	cd test/boards && ../../bin/boards.test -test.v -test.timeout 30m -test.parallel 2 -test.skip '$(SKIP)' -test.run '$(if $(filter .,$(RUN)),^TestBoot,$(RUN))'

board-rollouts: build image extras ## Run whole rollouts, and cut the power, on the emulated boards, as root [RUN=regexp]
	go test -c -ldflags '-s -w' -tags boards -o bin/boards.test ./test/boards
	hack/os prepare
	hack/provide kubelet arm64
	hack/provide old-kubelet
	IMAGE=$(DEFAULT_IMAGE) hack/board-rollouts '$(RUN)'

years: ## Simulate 1,000 site-years of trouble, and 1,000 with an operator and a publisher too [YEARS=N]
	GOGC=400 YEARS=$(or $(YEARS),1000) go test -count=1 -timeout 60m -v -run 'LeftAlone|ObeysAtOnce' ./test/simulation | grep -vE '^ *(=== |--- PASS)'

bench: build image ## Measure the plugin beside its peers, as root [RUN=regexp]
	go test -c -tags bench -o bin/bench.test ./test/bench
	for version in 1.32.2 1.32.3 1.34.0 1.34.3; do hack/provide old-kubelet $$version; done # the cluster has no route out
	helm=$$(hack/provide helm); images=$$(hack/bench-images); assets=$$(hack/provide large); \
	KUBEBUILDER_ASSETS=$$assets IMAGES=$$images PATH=$$helm:$$PATH IMAGE=$(IMAGE) CLUSTER=bench hack/cluster with 1 \
	  env -C test/bench ../../bin/bench.test -test.run '^$$' -test.bench '$(RUN)' -test.benchtime 1x -test.timeout 90m

lint: ## Run every static check
	go build ./...
	go vet -tags e2e,bench,boards ./...
	go mod tidy -diff
	@# Its cache holds absolute paths, so checkouts cannot share one.
	dir=$$(hack/provide golangci-lint); GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $$dir/golangci-lint run
	dir=$$(hack/provide shellcheck); $$dir/shellcheck -x $(SCRIPTS); $$dir/shellcheck --shell sh internal/manifest/podspec/*.sh internal/cli/*/*.sh
	dir=$$(hack/provide actionlint); PATH=$$(hack/provide shellcheck):$$PATH $$dir/actionlint .github/workflows/*.yaml
	dir=$$(hack/provide prometheus); $$dir/promtool test rules deploy/testdata/alerts_test.yaml
	hack/dist check

generate: ## Regenerate the CRDs, deep copies, golden files and command reference
	dir=$$(hack/provide codegen); $$dir/controller-gen object crd paths=./pkg/apis/... output:crd:dir=pkg/render/crds
	go test ./pkg/render ./pkg/plugin ./internal/cli/ssh ./internal/cli/view -run 'Golden|Reference' -update

check-generated: ## Fail if generate would change anything
	@sums() { find docs internal pkg -type f -exec cksum {} + | sort; }; before=$$(sums); $(MAKE) generate; \
	diff <(echo "$$before") <(sums) || { echo "these were stale, and are now regenerated: commit them" >&2; exit 1; }

image: ## Build the image into dist/image.tar [IMAGE=ref] [ARCH=arm64]
	GOOS=linux GOARCH=$(ARCH) go build -ldflags '$(LDFLAGS)' -o bin/image/linux/$(ARCH)/ ./cmd/kubectl-monok8s
	hack/image $(IMAGE) $(ARCHIVE) bin/image/linux/$(ARCH)/kubectl-monok8s $(ARCH)

extras: ## Make the images and the boards that a release carries, in bin/
	for arch in amd64 arm64; do $(MAKE) image ARCH=$$arch ARCHIVE=bin/images/image-$$arch.tar IMAGE=$(DEFAULT_IMAGE); done
	rm -rf bin/boards && mkdir bin/boards && cp -RL boards/{u-boot,grub,rauc} bin/boards/

dist: extras ## Build the release archives and dist/monok8s.yaml for krew [PLATFORMS=linux/amd64]
	VERSION=$(VERSION) hack/dist build $(PLATFORMS)

clean: ## Remove what was built
	rm -rf bin dist
