# Tools are built into .tools at these versions, so they stay out of go.mod.
TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/golangci-lint-v2.16.0
BUF := $(TOOLS)/buf-v1.76.0

.PHONY: build dist test long chaos fuzz scale soak lint generate bench

build:
	go build -o bin/ ./grid/cmd/actorgrid ./examples/...

# dist has an archive with a static program for each platform, and the source of HEAD.
# PROGRAM=./examples/node packs that node program instead.
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PROGRAM ?= ./grid/cmd/actorgrid

dist:
	rm -rf dist && mkdir dist
	git archive --prefix=actorgrid/ -o dist/actorgrid-$(VERSION)-source.tar.gz HEAD
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=actorgrid-$(VERSION)-$$os-$$arch; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -o dist/$$name/ \
			-ldflags '-s -w -X github.com/actorgrid/actorgrid/grid/internal/cli.release=$(VERSION)' $(PROGRAM); \
		tar -cf - README.md CHANGELOG.md docs examples/deploy grid/internal/web/openapi.yaml | tar -xf - -C dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# The race detector needs a C compiler; without one the tests run without it.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# Most tests wait for a grid rather than compute, so more of them run at once than there are cores.
test:
	go test $(RACE) -vet=off -parallel 4 -timeout 10m ./...

# long adds the tests that take minutes or gigabytes. The race detector's own memory would spoil what they measure.
long:
	go test -vet=off -p 1 -parallel 4 -timeout 20m ./grid ./grid/internal/node ./examples/pricing -long

# chaos needs Linux and root. CHAOS='-seed 7 -faults 50' changes the campaign; see docs/guarantees.md.
chaos:
	go run ./grid/internal/chaos -sabotage fencing -kinds '^partition$$' -faults 4 -partition 0
	go run ./grid/internal/chaos -sabotage deduplication -kinds kill-node -faults 2 -partition 0
	go run ./grid/internal/chaos $(CHAOS)

# fuzz runs each fuzz target in turn. FUZZ=Backup runs only those whose names match.
FUZZTIME ?= 30s

fuzz:
	set -e; grep -rHo '^func Fuzz[A-Za-z0-9]*' --include='*_test.go' . | grep '$(FUZZ)' | while IFS=': ' read -r file _ target; do \
		echo "$$target"; go test -vet=off -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5x $$(dirname $$file); \
	done

# These two need Linux, and compare CPU times, so their packages run one at a time. See docs/scale.md.
scale:
	go test -tags scale -p 1 -count 1 -v -timeout 30m -run Scale ./actors/session ./cluster/placement ./grid/internal/scale

SOAK ?= 30m

soak:
	go test -tags scale -count 1 -v -timeout 0 -run TestNothingLeaks ./grid/internal/scale -soak $(SOAK)

lint: $(LINT)
	go vet ./...
	$(LINT) run ./...
	cd bench && go vet ./... && $(LINT) run ./...

generate: $(BUF)
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN=$(TOOLS) go install github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1
	cd messages && PATH="$(TOOLS):$$PATH" $(BUF) generate

# ROWS=tasks,latency runs only those rows.
bench:
	cd bench && go build -o out/bench . && out/bench -rows '$(ROWS)'

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv $(TOOLS)/golangci-lint $@

$(BUF):
	GOBIN=$(TOOLS) go install github.com/bufbuild/buf/cmd/buf@$(lastword $(subst -, ,$@))
	mv $(TOOLS)/buf $@
