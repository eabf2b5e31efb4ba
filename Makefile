SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

VERSION ?= $(shell sed -n 's/^appVersion: *//p' deploy/helm/anynode/Chart.yaml)
IMAGE ?= localhost/anynode:$(VERSION)
ARCH ?= $(shell go env GOARCH)
ARCHIVE ?= bin/anynode-image.tar
RUN ?= .
PARALLEL ?= 8
TAGS := e2e,minio,release,guest,promtool,operators

# The same flags everywhere, so that builds, tests and linters share one build cache.
# Nothing here keeps debug information, and `make vet` has all the checks that `go test` would repeat.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -buildvcs=false -gcflags=all=-dwarf=false -vet=off
BUILD = go build -ldflags '-s -w -X main.version=$(VERSION)'

# Runs a command with the project's tools on PATH and the test cluster's kubeconfig.
ENV := source e2e/cluster/env &&
TOOLS := e2e/cluster/tools
USUAL_TOOLS := engine kind kubectl helm helm3 promtool golangci-lint shellcheck actionlint

.PHONY: help demo build programs image-tool image push dist release generate test test-root test-alerts test-helm3 vet lint tools e2e-tools cluster cluster-down deploy
.PHONY: conformance test-compat e2e e2e-slow e2e-minio e2e-operators e2e-release e2e-upgrade e2e-versions e2e-quota e2e-nfs faults model race race-build bench bench-files bench-moves bench-scale bench-snapshots

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Start a kind cluster with tainted nodes, install anynode, and show it at work
	@echo '==> Setting up. The first run builds everything, which takes several minutes.'
	@$(MAKE) -s deploy build
	@e2e/demo/run

build: ## Build the programs into bin/
	$(BUILD) -o bin/ ./cmd/...

# The image's two programs.
programs:
	@for arch in $(ARCH); do \
	  echo "==> Compiling for linux/$$arch"; \
	  GOOS=linux GOARCH=$$arch $(BUILD) -o bin/linux-$$arch/ ./cmd/anynode-provisioner ./cmd/anynode-helper || exit; \
	done

image-tool:
	go -C deploy/image build -o ../../bin/anynode-image .

image: programs image-tool ## Write the image to bin/anynode-image.tar (IMAGE=repo:tag, ARCH='amd64 arm64')
	bin/anynode-image write $(ARCHIVE) $(IMAGE) $(ARCH:%=bin/linux-%)

push: programs image-tool ## Push the image to a registry (IMAGE=repo:tag, ARCH='amd64 arm64')
	bin/anynode-image push $(IMAGE) $(ARCH:%=bin/linux-%)

dist: ## Build everything that a release consists of into dist/
	@$(TOOLS) helm
	$(ENV) deploy/dist

release: ## Build dist/ for a registry, and push the image and the chart there (REGISTRY=host/path)
	@$(TOOLS) helm
	$(ENV) deploy/release '$(REGISTRY)'

generate: build ## Write the manifest and the reference pages that come from the chart and the programs' help
	@$(TOOLS) helm
	$(ENV) deploy/render
	docs/generate bin

test: ## Run the tests that need no cluster
	@$(TOOLS) helm
	$(ENV) go test -timeout 30m ./...
	go -C deploy/image test ./...

test-root: ## Run the disk code's tests as root, those that mount too; it uses sudo if need be
	@$(TOOLS) mkfs
	go test -exec '$(if $(filter 0,$(shell id -u)),,sudo )env ANYNODE_TEST_ROOT=1' ./helperpod/disk/... ./cmd/anynode-helper

test-alerts: ## Test the alerts with promtool
	@$(TOOLS) helm promtool
	$(ENV) go test -tags promtool -run Alert ./deploy

# That Helm cannot render the chart's notes without a cluster, as one test does.
test-helm3: ## Test the chart, the addon and the docs' commands with microk8s' Helm 3.9
	@$(TOOLS) helm3
	$(ENV) PATH=$$ANYNODE_CACHE/tools/helm-$$HELM3_VERSION/bin:$$PATH go test ./deploy -skip TagThatYAMLRead

test-compat: ## Compare helperpod's API, flags, commands, values and names with the released commit's
	@$(TOOLS) helm apidiff
	$(ENV) go test -tags release -count=1 ./e2e/compat

vet: ## Run go vet, on the scenarios too, and check the types for the other platforms
	go vet -tags $(TAGS) ./...
	go -C deploy/image vet -tags release ./...
	go build -o bin/ ./e2e/typecheck
	bin/typecheck darwin/arm64 -tags $(TAGS) ./...
	cd deploy/image && ../../bin/typecheck darwin/arm64 -tags release ./...
	bin/typecheck linux/arm64 ./cmd/...
	bin/typecheck windows/amd64 ./cmd/kubectl-anynode

# A cache that checkouts share replays another's paths, and misses its nolint comments once that one is gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
lint: vet ## Run go vet, golangci-lint, actionlint and shellcheck
	@$(TOOLS) golangci-lint shellcheck actionlint
	$(ENV) golangci-lint run
	$(ENV) cd deploy/image && golangci-lint run
	$(ENV) actionlint
	$(ENV) git grep --untracked -lE '^(#!.*[/ ](ba)?sh$$|# shellcheck shell=)' -- ':!*.go' ':!*.md' ':!*.yaml' | xargs shellcheck -x

tools: ## Install kind, kubectl, helm, promtool and the linters into the user's cache
	@$(TOOLS) $(USUAL_TOOLS)

e2e-tools: ## Install those and qemu, and build the node image
	@$(TOOLS) $(USUAL_TOOLS) qemu node-image

cluster: ## Start the kind cluster, unless it is running
	@e2e/cluster/up

cluster-down: ## Remove the kind cluster
	@e2e/cluster/down

deploy: cluster programs ## Install this checkout on the kind cluster
	@e2e/cluster/deploy bin/linux-$(ARCH)

e2e: deploy ## Run the scenarios on the kind cluster (RUN=regexp)
	@$(TOOLS) helm3
	$(ENV) go test -tags e2e -count=1 -p 1 -parallel $(PARALLEL) -timeout 40m -v -run '$(value RUN)' ./e2e/...

e2e-slow: deploy ## Run the scenarios, those that take minutes too (RUN=regexp)
	@$(TOOLS) helm3
	$(ENV) go test -tags e2e -count=1 -p 1 -parallel $(PARALLEL) -timeout 120m -v -run '$(value RUN)' \
	  $$(go list -tags e2e -f '{{if .XTestGoFiles}}{{.ImportPath}}{{end}}' ./e2e/...) -slow

model: ## Run 10,000 random histories of the controller and the disk code, and the model's cases under the race detector
	for seed in $$(seq 1 500 10000); do go test ./provisioner/internal/modeltest -run RandomHistories -seed $$seed -histories 500; done
	go test ./provisioner/internal/modeltest -timeout 2h -run 'Move|Exchange' -stride 1
	$(RACE) ./provisioner/internal/modeltest -timeout 2h -skip '$(SWEEPS)|RandomHistories'

# The packages that start goroutines, or whose callers do.
RACY := ./helperpod ./helperpod/disk/... ./provisioner/internal/dispatch ./provisioner/internal/controller/... \
  ./provisioner/plugin ./provisioner/plugin/internal/survey
# Most of the time goes into compiling Kubernetes again, so that is not optimized. It is still instrumented.
RACE := CGO_ENABLED=1 go test -race -gcflags='k8s.io/...=-N -l -dwarf=false' -ldflags='-s -w'
# These tests repeat one case with a crash at each of its steps, which would take minutes.
SWEEPS := CutAtAnyStep|TestCut|InThePlaceOfACut|TestAny|AtEveryWrite|AtAnyMoment|AnyMishap|Whenever

race-build:
	$(RACE) $(RACY) ./provisioner/internal/modeltest -run '^$$'

race: ## Run the tests of concurrent code under the race detector, which needs a C compiler
	$(RACE) $(RACY) -skip '$(SWEEPS)'
	$(RACE) ./provisioner/internal/modeltest -run RandomHistories -histories 10

e2e-minio: export ANYNODE_CLUSTER := anynode-minio
e2e-minio: programs ## Run a real MinIO pool on a cluster of its own, with seven nodes
	@$(TOOLS) minio
	$(ENV) trap e2e/cluster/down EXIT && e2e/cluster/up e2e/minio/nodes.yaml && e2e/cluster/deploy bin/linux-$(ARCH) && \
	  go test -tags e2e,minio -count=1 -timeout 30m -v ./e2e/minio

e2e-operators: deploy ## Run real operators and backup tools on the kind cluster (RUN=regexp)
	@$(TOOLS) velero
	$(ENV) go test -tags e2e,operators -count=1 -timeout 120m -v -run '$(value RUN)' ./e2e/operators

# These compile much of Kubernetes, so `make lint` leaves the module out, and nothing in it is optimized.
IN_CONFORMANCE := $(ENV) cd e2e/conformance && export GOFLAGS="$$GOFLAGS '-gcflags=all=-N -l -dwarf=false'" &&

conformance: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
conformance: deploy ## Run Kubernetes' own storage suites on the kind cluster, and lint their module (RUN=regexp)
	@$(TOOLS) golangci-lint
	$(IN_CONFORMANCE) go build -o ../../bin/conformance/ ./agnhost tool && go test -c -o ../../bin/conformance/ .
	e2e/conformance/run together --procs $(PARALLEL) --focus '$(value RUN)'
	e2e/conformance/run alone --focus '$(value RUN)'
	$(IN_CONFORMANCE) go mod tidy -diff && go vet ./... && golangci-lint run

e2e-release: deploy ## Install from a release's packages, from its registry and from a clone, on the kind cluster
	@$(TOOLS) registry
	e2e/arm64guest/run
	$(ENV) go -C deploy/image test -tags release -count=1 -run Dockerfile
	$(ENV) go test -tags e2e,release -count=1 -timeout 60m -v -run '^TestRelease' ./e2e/install

e2e-upgrade: deploy ## Install the released commit on the kind cluster, upgrade it under a running pod, and roll back
	$(ENV) go test -tags e2e,release -count=1 -timeout 30m -v -run '^TestUpgrade' ./e2e/compat

e2e-versions: ## Run the scenarios on Kubernetes 1.29 and 1.32, each on a cluster of its own (RUN=regexp)
	$(ENV) for version in $$OLDER_KUBERNETES_VERSIONS; do ( \
	  export KUBERNETES_VERSION=$$version ANYNODE_CLUSTER=anynode-$${version//./-}; \
	  trap e2e/cluster/down EXIT; $(MAKE) e2e \
	) || exit; done

e2e-quota: ## Test XFS and ext4 quotas, and NFS, in a qemu guest
	e2e/quotaguest/run

e2e-nfs: ## Test only the ledger on NFS, with a server and two clients in that guest
	e2e/quotaguest/run -test.run NFS

faults: deploy ## Run every fault scenario, the slow ones too (RUN=regexp)
	$(ENV) go test -tags e2e -count=1 -parallel $(PARALLEL) -timeout 60m -v -run '$(value RUN)' ./e2e/faults -slow

bench: deploy ## Time classes on the kind cluster beside the floor (ARGS='--classes anynode,other')
	$(ENV) go run ./e2e/bench speed $(ARGS)

bench-moves: deploy ## Time moves on the kind cluster beside rsync
	$(ENV) go test -tags e2e -count=1 -timeout 3h -v -run '^TestMeasure' ./e2e/moves -measure $(ARGS)

bench-snapshots: deploy ## Time and check snapshots of busy databases; RUN=xfs-2GiB picks rows, ROUNDS=3 is quicker
	$(ENV) go test -tags e2e -count=1 -timeout 4h -v -run 'Measure/($(RUN))' ./e2e/snapshots -slow -measure -rounds $(or $(ROUNDS),20)

bench-files: ## Time a clone and a delete beside cp and rm, and measure a move's memory at a million files
	go run ./e2e/bench/files $(ARGS)

bench-scale: programs ## Measure the controller with 1,000 simulated nodes, and the helper with 10,000 records
	@$(TOOLS) etcd kube-apiserver
	$(ENV) go run ./e2e/bench scale --controller bin/linux-$(ARCH)/anynode-provisioner $(ARGS)
	go test -run '^$$' -bench . ./helperpod/disk
