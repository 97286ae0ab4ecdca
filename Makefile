# docs/development.md describes these targets.
FISSION ?= 1.22
BENCH ?=
# The property tests draw the same cases on every run; 0 draws new ones.
RAPID_SEED ?= 1
TEST_FLAGS ?=
export VERSION PLATFORMS DIST RAPID_SEED

cluster := integration/cluster
# With the lab's compiler flags, the tests reuse what the demo has compiled.
in_lab := bash -c '. integration/env.sh && eval "$$0"'

.PHONY: help build demo up down test test-all test-unit test-race test-rest lint bench dist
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
	@echo "Open Jaeger:  $(cluster) forward 16686   then browse to http://127.0.0.1:16686"
	@echo "Prometheus:   $(cluster) forward 9090    then browse to http://127.0.0.1:9090"
	@echo "End it:       make down"

down: ## stop the lab cluster and delete its state
	@$(cluster) down

test: ## run the unit tests, and the chart's, the control plane's and the shared install's tests [FISSION=1.20]
	@integration/preflight
	@$(MAKE) --no-print-directory test-unit
	integration/run chart controlplane shared $(TEST_FLAGS)
	@$(cluster) down

test-all: test test-race test-rest ## run every test

test-unit:
	@$(in_lab) 'fast_go test -ldflags="-s -w" -vet=off ./... && fast_go -C integration test ./cmd/... ./setup'

test-race:
	@$(in_lab) 'CGO_ENABLED=1 fast_go test -race -vet=off ./...'

test-rest:
	integration/run exclusive helm fission127 $(TEST_FLAGS)
	@$(cluster) down

lint: ## run golangci-lint and go vet on every module
	@.ci/lint

bench: ## measure nswatcher beside its peers [BENCH=name]
	@integration/bench/run '$(BENCH)'

dist: ## build the release into dist/ [VERSION=1.2.3] [PLATFORMS=linux/amd64]
	@.ci/dist
