MODULE  := github.com/graft/graft
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

CONTROLLER_GEN_VERSION := v0.22.0
GOLANGCI_LINT_VERSION  := 2.12.2
CONTROLLER_GEN ?= bin/controller-gen-$(CONTROLLER_GEN_VERSION)/controller-gen
GOLANGCI_LINT  ?= bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

# End-to-end specs mostly wait, so more run at once than there are cores.
PROCS ?= 6

# One setting for every target, so that they share Go's build cache.
export CGO_ENABLED ?= 0

.PHONY: build demo demo-ui playground test test-unit test-e2e lint generate check-generated

build:
	go build -ldflags "-X $(MODULE)/internal/version.version=$(VERSION)" -o bin/graft ./cmd/graft

demo demo-ui playground:
	@go build -o bin/demo ./test/demo
	@bin/demo $@

test: test-unit test-e2e

# -count=1, because Go's test cache does not see the binary that some tests build. lint runs go vet.
test-unit:
	go test -count=1 -timeout=30m -vet=off $$(go list ./... | grep -v /test/e2e)

test-e2e:
	go tool ginkgo --procs=$(PROCS) --randomize-all --vet=off $(if $(FOCUS),--focus='$(FOCUS)') ./test/e2e

# A cache that is shared would report findings at the paths of another checkout.
lint: export GOLANGCI_LINT_CACHE = $(abspath bin/lint-cache)
lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run --allow-serial-runners
	go vet ./...
	cd test/monitoring && $(abspath $(GOLANGCI_LINT)) run --allow-serial-runners && go vet ./...

generate: $(CONTROLLER_GEN)
	$(CONTROLLER_GEN) object crd paths=./apis/... output:crd:dir=apis/crds
	go generate ./...

CHECKSUMS := find . \( -name .git -o -path ./bin -o -path ./dist \) -prune -o -type f -exec cksum {} + | sort -k3

check-generated: $(CONTROLLER_GEN)
	@mkdir -p bin && $(CHECKSUMS) > bin/checksums
	$(MAKE) generate
	@$(CHECKSUMS) | diff bin/checksums - || { echo "These generated files were out of date: commit them."; exit 1; }

bin/controller-gen-%/controller-gen:
	GOBIN=$(abspath $(@D)) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$*

bin/golangci-lint-%/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $(@D)/..) --override-channels --channel conda-forge golangci-lint=$*; \
	else \
		GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*; \
	fi

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST      ?= dist
# The test of dist empties this, since -trimpath makes Go compile every library anew.
DIST_ENV  ?= GOFLAGS=-trimpath

.PHONY: dist
dist:
	go build -o bin/dist ./internal/tools/dist
	$(DIST_ENV) bin/dist -version=$(VERSION) -out=$(DIST) $(PLATFORMS)

# For example: make bench BENCH_FLAGS='--rows=new,far --runs=5'
.PHONY: bench
bench:
	@go build -o bin/bench ./test/bench
	@bin/bench $(BENCH_FLAGS)

.PHONY: soak mutants

# The model-based tests, long: SIMULATED histories in memory, then HISTORIES on real servers. Their short runs are part of test-unit.
SIMULATED ?= 100000
HISTORIES ?= 500
SEED      ?= 1

soak:
	go test -count=1 -timeout=0 -v -run='TestHistories$$' ./test/simulation -histories=$(SIMULATED) -first=$(SEED)
	go test -count=1 -timeout=0 -v -run=TestHistories ./test/model -histories=$(HISTORIES) -seed=$(SEED) -together=32

# Takes each safeguard out of a copy of graft, and expects the model-based test to fail.
mutants:
	go test -count=1 -timeout=0 -v -run=TestMutants ./test/model -mutants -histories=200 -seed=$(SEED)

.PHONY: baseline

# Makes a commit the release that test/compat and test/upgrade hold every change against. Run it once for each release, and
# commit the result: it replaces the snapshot of interfaces, and adds a stored state beside those of earlier releases.
baseline:
	@test -n "$(RELEASE)" || { echo "Name the commit: make baseline RELEASE=<commit or tag>"; exit 1; }
	rm -rf bin/release && mkdir -p bin/release
	git archive $(RELEASE) | tar -x -C bin/release
	$(MAKE) -C bin/release build VERSION=$(RELEASE)
	go test -count=1 ./test/compat -record=$(abspath bin/release)
	GRAFT_BINARY=$(abspath bin/release/bin/graft) go test -count=1 ./test/upgrade -record=testdata/$(RELEASE).json.gz
	rm -rf bin/release
