IMAGE ?= holdfast:dev
CONTAINER_TOOL ?= docker
GOLANGCI_LINT ?= golangci-lint
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKG ?= ./...
RUN ?= .

# Each set of build flags compiles every dependency again, so there are two: this one and -race.
export CGO_ENABLED := 0

# golangci-lint caches a finding by the package's contents but with an absolute path. Another checkout
# would get it back, and look for the //nolint or "Code generated" line in a file that may be gone.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/.lint-cache

# `make lint` vets everything. go test would analyse every dependency again for each set of flags.
GO_TEST := go test -vet=off

# Prints the folder of the control plane's programs.
FETCH_ASSETS := go run ./test/rig/assets/fetch $(if $(KUBERNETES),'$(KUBERNETES)')

# Each test binary built with -race would otherwise sleep for a second as it exits.
test: export GORACE ?= atexit_sleep_ms=0

# go.mod pins it. `go tool` takes no build flags from GOFLAGS, and would compile its dependencies again.
CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen

# A chart cannot read outside its folder, so it gets copies of these.
CHART_COPIES := crd/holdfast.dev_*.yaml crd/snapshots/holdfast.dev_*.yaml admission/*_policy.yaml \
	cert-manager/certificate.yaml cert-manager/deployment_patch.yaml manager/deployment.yaml manager/metrics_service.yaml \
	monitoring/rules.yaml monitoring/scraper.yaml monitoring/service_monitor.yaml node-tracker/daemonset.yaml \
	node-tracker/quota.yaml node-tracker/service_account.yaml openshift/scc.yaml rbac/flow_schema.yaml rbac/kinds.yaml \
	rbac/metrics_reader.yaml wake/service.yaml webhook/configuration.yaml webhook/service.yaml

.DEFAULT_GOAL := help
.PHONY: help build unit test test-ec2 test-outside test-config demo e2e e2e-vm e2e-bench e2e-down chaos soak bench fuzz generate lint image dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build every command into bin/
	go build -o bin/ ./cmd/...

unit: ## Run the tests that start no control plane (RUN=regexp)
	$(GO_TEST) -count 1 -run '$(value RUN)' ./bus/... ./cmd/... ./docs/... ./internal/... ./watchers/...

test: ## Run unit and integration tests with the race detector (PKG=./bus/... RUN=regexp KUBERNETES=1.30.3)
	assets=$$($(FETCH_ASSETS)) && \
		KUBEBUILDER_ASSETS=$$assets CGO_ENABLED=1 $(GO_TEST) -race -count 1 -p 4 -timeout 20m -run '$(value RUN)' $(PKG)

test-ec2: ## Test the EC2 provider against moto on loopback (RUN=regexp)
	$(GO_TEST) -tags moto -count 1 -timeout 20m -run '$(value RUN)' ./cmd/holdfast-provider-ec2

test-outside: ## Install the last commit by its module path, and build a separate module on it
	test/contract/outside/run.sh

test-config: ## Test the chart, alerts, dashboard and the docs' samples; needs curl, helm, openssl, promtool, prometheus and prometheus-alertmanager (RUN=regexp KUBERNETES=1.30.3)
	assets=$$($(FETCH_ASSETS)) && \
		KUBEBUILDER_ASSETS=$$assets $(GO_TEST) -tags configtools -count 1 -timeout 10m -run '$(value RUN)' ./test/contract/chart ./test/contract/docs ./test/contract/monitoring

demo: ## Show each feature on a local control plane (KEEP=1 leaves it up)
	go run ./test/demo $(if $(filter 1,$(KEEP)),--keep)

e2e: ## Test the image on a real node; needs root (KEEP=1 leaves it up, RUN=regexp, GVISOR=1 adds the tests under gVisor)
	test/e2e/run.sh -run '$(value RUN)'

e2e-vm: ## Test the trackers and the agent on an emulated node with systemd, cgroup v2 and AppArmor; needs root (KEEP=1, RUN=regexp)
	test/e2e/vm.sh '$(value RUN)'

e2e-bench: ## Time holds and the webhook on a real node; needs root (KEEP=1, RUN=regexp)
	test/e2e/run.sh -run '^$$' -bench '$(value RUN)' -benchtime 30x

e2e-down: ## Remove the nodes that KEEP=1 left up
	test/rig/cluster/cluster.sh down
	CLUSTER_DIR=$${CLUSTER_DIR:-/var/tmp/holdfast-vm} test/rig/cluster/cluster.sh down

chaos: ## Check every feature under faults on a real node; needs root (SEED=1 DURATION=10m BREAK=unknown-is-idle)
	test/chaos/run.sh $(if $(SEED),--seed '$(SEED)') --duration '$(or $(DURATION),0s)'

soak: ## The same under light load, failing if the operator grows; needs root (SEED=1 DURATION=30m)
	test/chaos/run.sh $(if $(SEED),--seed '$(SEED)') --duration '$(or $(DURATION),30m)' --soak

bench: ## Run the benchmarks, one package at a time (PKG=./bus/... RUN=regexp)
	assets=$$($(FETCH_ASSETS)) && \
		KUBEBUILDER_ASSETS=$$assets $(GO_TEST) -p 1 -timeout 1h -run '^$$' -bench '$(value RUN)' -benchmem $(PKG)

fuzz: ## Run each fuzz target in turn (PKG=./internal/settings FUZZTIME=30s)
	test/rig/fuzz.sh '$(or $(FUZZTIME),30s)' $(PKG)

generate: ## Regenerate the CRDs, the role, deep copies and the chart's copies of manifests and settings' rules
	$(CONTROLLER_GEN) object crd paths=./internal/api/... output:crd:dir=config/crd
	mv config/crd/holdfast.dev_statesnapshots.yaml config/crd/snapshots/
	$(CONTROLLER_GEN) rbac:roleName=holdfast paths=./internal/operator
	$(CONTROLLER_GEN) object crd paths=./docs/example/internal/api output:crd:stdout >docs/example/crd.yaml
	rm -rf config/chart/files/generated && mkdir config/chart/files/generated
	cd config && tar -cf - $(CHART_COPIES) | tar -xf - -C chart/files/generated
	go run ./test/contract/chart/settingsrules >config/chart/files/generated/settings.yaml

lint: ## Run go vet and golangci-lint on all code, tests included
	go vet -tags e2e,gvisor,configtools,moto,vm $(PKG)
	$(GOLANGCI_LINT) run --allow-serial-runners $(PKG)

# Unless IMAGE is given, a release's image is tagged with its version.
dist: ## Build a release into dist/ (IMAGE=holdfast VERSION=v1.0.0 PLATFORMS="linux/amd64 darwin/arm64" PARTS="binaries images manifests")
	VERSION='$(VERSION)' IMAGE='$(if $(filter file,$(origin IMAGE)),,$(IMAGE))' PARTS='$(PARTS)' test/rig/dist.sh $(PLATFORMS)

image: ## Build the container image (IMAGE=holdfast:dev CONTAINER_TOOL=docker)
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) -t $(IMAGE) .
