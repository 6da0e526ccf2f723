IMAGE ?= holdfast:dev
CONTAINER_TOOL ?= docker
GOLANGCI_LINT ?= golangci-lint
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKG ?= ./...
RUN ?= .

# Each set of build flags compiles every dependency again, so there are two: this one and -race.
export CGO_ENABLED := 0

.DEFAULT_GOAL := help
.PHONY: test-outside help build test test-ec2 demo e2e e2e-bench e2e-down bench generate lint image dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build every command into bin/
	go build -o bin/ ./cmd/...

test: ## Run unit and integration tests with the race detector (PKG=./bus/... RUN=regexp)
	assets=$$(go run ./test/assets/fetch) && \
		KUBEBUILDER_ASSETS=$$assets CGO_ENABLED=1 go test -race -count 1 -timeout 20m -run '$(value RUN)' $(PKG)

test-ec2: ## Test the EC2 provider against moto on loopback (RUN=regexp)
	go test -tags moto -count 1 -timeout 20m -run '$(value RUN)' ./cmd/holdfast-provider-ec2

test-outside: ## Install the last commit by its module path, and build a separate module on it
	test/outside/run.sh

demo: ## Show each feature on a local control plane (KEEP=1 leaves it up)
	go run ./test/demo $(if $(filter 1,$(KEEP)),--keep)

e2e: ## Test the image on a real node; needs root (KEEP=1 leaves it up, RUN=regexp)
	test/e2e/run.sh -run '$(value RUN)'

e2e-bench: ## Time holds and the webhook on a real node; needs root (KEEP=1, RUN=regexp)
	test/e2e/run.sh -run '^$$' -bench '$(value RUN)' -benchtime 30x

e2e-down: ## Remove the node that KEEP=1 left up
	test/cluster/cluster.sh down

bench: ## Run the benchmarks, one package at a time (PKG=./bus/... RUN=regexp)
	assets=$$(go run ./test/assets/fetch) && \
		KUBEBUILDER_ASSETS=$$assets go test -p 1 -timeout 30m -run '^$$' -bench '$(value RUN)' -benchmem $(PKG)

generate: ## Regenerate the CRDs, the role and deep copies from the markers in internal/
	go tool controller-gen object crd paths=./internal/api/... output:crd:dir=config/crd
	mv config/crd/holdfast.dev_statesnapshots.yaml config/crd/snapshots/
	go tool controller-gen rbac:roleName=holdfast paths=./internal/operator

lint: ## Run go vet and golangci-lint on all code, tests included
	go vet -tags e2e,moto $(PKG)
	$(GOLANGCI_LINT) run --allow-serial-runners $(PKG)

dist: ## Build release archives and their checksums into dist/ (PLATFORMS="linux/amd64 darwin/arm64")
	VERSION=$(VERSION) test/dist.sh $(PLATFORMS)

image: ## Build the container image (IMAGE=holdfast:dev CONTAINER_TOOL=docker)
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) -t $(IMAGE) .
