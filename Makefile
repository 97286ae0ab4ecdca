# docs/development.md describes these targets.
FISSION ?= 1.22
BENCH ?=
# The property tests draw the same cases on every run; 0 draws new ones.
RAPID_SEED ?= 1
TEST_ORDER ?= test-unit test-core
export VERSION PLATFORMS DIST RAPID_SEED

cluster := integration/cluster

.PHONY: help build demo up down test test-all test-unit test-core test-rest test-cluster lint bench dist
.NOTPARALLEL:

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' Makefile

build: ## build bin/nswatcher
	@integration/build nswatcher

demo: ## run the five steps on a new lab cluster, then take it down [FISSION=1.20|1.27]
	@integration/demo '$(FISSION)'

up: ## leave a lab cluster running with Fission and nswatcher [FISSION=1.20|1.27]
	@integration/up '$(FISSION)'
	@echo
	@echo "Work in it:   $(cluster) exec kubectl get pods -n fission    (also helm, fission, nswatcher, bash)"
	@echo "Open Jaeger:  $(cluster) jaeger          then browse to http://127.0.0.1:16680"
	@echo "Prometheus:   $(cluster) forward 9090    then browse to http://127.0.0.1:9090"
	@echo "End it:       make down"

down: ## stop the lab cluster and delete its state
	@$(cluster) down

test: $(TEST_ORDER) ## run the unit tests with the race detector, then the core cluster tests [FISSION=1.20]

test-all: test-unit test-cluster ## run the unit tests and all cluster tests

test-unit:
	CGO_ENABLED=1 go test -race ./...

test-cluster: test-core test-rest

test-core test-rest:
	integration/run --$(@:test-%=%) -v || { echo "If the cluster started, it is left for inspection; 'make down' ends it." >&2; exit 1; }
	@$(cluster) down

lint: ## run golangci-lint and go vet on every module
	@.ci/lint

bench: ## measure nswatcher beside its peers [BENCH=name]
	@integration/bench/run '$(BENCH)'

dist: ## build the release into dist/ [VERSION=1.2.3] [PLATFORMS=linux/amd64]
	@.ci/dist
