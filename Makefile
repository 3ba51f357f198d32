GO ?= go
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
NFPM_VERSION := v2.48.0
NFPM := bin/nfpm-$(NFPM_VERSION)

export CGO_ENABLED := 0

.PHONY: build demo dist vm-lab vm-console vm-power-off vm-lab-down test test-heavy reference lint soak bench bench-shoal bench-stalls bench-sharing clean

build:
	$(GO) build -trimpath -o bin/shoal ./cmd/shoal

# FILE=path stores that file in place of the demo's own executable.
demo:
	$(GO) run ./examples/demo $(if $(FILE),"$(FILE)")

# VERSION=1.2.3 overrides the one that git's tags give.
DIST ?= dist
ARCHES ?= amd64 arm64

dist: $(NFPM)
	GO="$(GO)" NFPM="$(NFPM)" scripts/dist "$(DIST)" $(ARCHES)

# docs/vm-lab.md has what these need.
VM_DIR ?= vm-lab
VM ?= node1
VMLAB = $(GO) run -trimpath ./internal/vmlab/vmlab -dir "$(VM_DIR)"

vm-lab:
	[ -n "$$SHOAL_TEST_KERNEL" ] || [ -e bin/kernel/boot ] || scripts/test-kernel bin/kernel
	$(VMLAB) -kernel "$${SHOAL_TEST_KERNEL:-bin/kernel}" up

vm-console:
	$(VMLAB) console "$(VM)"

vm-power-off:
	$(VMLAB) power-off "$(VM)"

vm-lab-down:
	$(VMLAB) down

# Tests of clusters spend much of their time waiting, so more run at once than a small machine has cores,
# and the slowest packages start first.
test:
	$(GO) test -p 3 -parallel 3 -skip '^TestHeavy' -timeout 20m ./cmd/shoal ./rbd ./osd ./librados ./mon ./internal/s3/catalog ./internal/store ./...

test-heavy:
	$(GO) test -p 1 -run '^TestHeavy' -timeout 20m ./...

reference:
	$(GO) run ./packaging/manual -reference docs/commands.md

lint: $(LINT)
	$(LINT) run

# Installed by version and not as a tool in go.mod, which would hand its
# dependencies to every program that imports the client.
$(LINT):
	GOBIN="$(CURDIR)/bin" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

$(NFPM):
	GOBIN="$(CURDIR)/bin" $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv bin/nfpm $@

soak:
	$(GO) test -tags soak -p 1 -v -timeout 12h ./...

# ONLY="write-4k-64 image ec s3 fs idle" selects rows and checks. SHOAL=path measures that binary, and builds none.
# docs/performance.md has the names and the other variables.
COMPARE = $(strip $(GO) run ./internal/compare $(if $(SHOAL),-shoal "$(SHOAL)") $(if $(RUNS),-runs $(RUNS)) \
	$(if $(DURATION),-seconds $(DURATION)) $(if $(MEDIAS),-media "$(MEDIAS)") $(if $(BENCH_DIR),-dir "$(BENCH_DIR)") \
	$(if $(OSD_SIZE),-osd-size $(OSD_SIZE)) $(if $(SHRINK),-shrink $(SHRINK)) $(if $(UPLOAD_SECONDS),-upload-seconds $(UPLOAD_SECONDS)) \
	$(if $(SYSTEMS),-systems "$(SYSTEMS)") $(if $(LIMIT),-limit $(LIMIT)) $(if $(BONNIE_FILES),-bonnie-files $(BONNIE_FILES)))

bench: $(if $(SHOAL),,build)
	$(COMPARE) $(ONLY)
	$(if $(ONLY),,$(MAKE) bench-stalls)

# Shoal alone: one run of the table's rows, unless RUNS and ONLY say otherwise.
bench-shoal: $(if $(SHOAL),,build)
	$(COMPARE) -alone $(if $(RUNS),,-runs 1) $(or $(ONLY),table)

# STALLS="kill|freeze" selects among healthy, sigterm, kill, freeze and limp.
bench-stalls:
	$(GO) test ./internal/chaos -run '^$$' -bench 'Stalls/($(or $(STALLS),.))' -benchtime 1x -timeout 30m

# SHARING selects among greedy, shallow and cpu.
bench-sharing:
	$(GO) test ./internal/chaos -run '^$$' -bench 'Sharing/($(or $(SHARING),.))' -benchtime 1x -timeout 30m

clean:
	rm -rf bin dist
