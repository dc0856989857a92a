GO ?= go
PYTHON_FILES = $(shell git ls-files '*.py')
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: build cross dist generate test test-full fuzz examples examples-generate lint bench chart

# bin/crown, for this machine.
build:
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/crown

# Compiles every package for every supported platform, and keeps nothing.
cross:
	@set -e; for platform in $(PLATFORMS); do \
		echo "build $$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO) build ./...; \
	done

# An archive for each platform, and their checksums. Tag the commit first: Go takes the version from the tag.
DIST ?= dist
dist:
	$(GO) -C e2e run ./dist -C .. -o "$(DIST)" $(PLATFORMS)

# Writes kernels_gen from nothing.
generate:
	rm -rf kernels_gen
	$(GO) generate ./...

# A test that lacks a reference tool or a model skips; `go test -v` says which. .ci/run installs them all.
# Go's cache of results does not see the files that e2e reads outside its module, hence -count=1.
test:
	$(GO) test ./...
	$(GO) -C e2e test -count=1 ./...

# Adds the slow, exhaustive cases, such as every variant under emulation.
test-full:
	CROWN_TEST_FULL=1 $(GO) test -timeout 2h ./...
	CROWN_TEST_FULL=1 $(GO) -C e2e test -count=1 -timeout 2h ./...

# Fuzzes each target in turn; `make test` runs only their seeds. Go saves an input that fails under the package's testdata.
FUZZTIME ?= 5m
FUZZFILES ?= $(shell git ls-files '*/fuzz_test.go')
fuzz:
	@set -e; for file in $(FUZZFILES); do for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
		echo "fuzz $$file $$target"; \
		$(GO) -C $$(dirname $$file) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x; \
	done; done

# Two examples are modules of their own, which ./... leaves out. Their generated code is not committed.
EXAMPLES = examples/tutorial examples/schedules
examples-generate:
	set -e; for dir in $(EXAMPLES); do $(GO) -C $$dir generate ./...; done

examples: examples-generate
	set -e; for dir in $(EXAMPLES); do \
		$(GO) -C $$dir vet ./...; \
		CGO_ENABLED=0 GOARCH=arm64 $(GO) -C $$dir build -o /dev/null .; \
		$(GO) -C $$dir test ./...; \
		$(GO) -C $$dir run .; \
	done

# Needs golangci-lint v2, ruff and mypy. Scripts in different folders may share a name, so mypy sees one at a time.
lint: examples-generate
	$(GO) vet ./...
	$(GO) -C e2e vet ./...
	$(GO) mod tidy -diff
	$(GO) -C e2e mod tidy -diff
	golangci-lint run ./...
	cd e2e && golangci-lint run ./...
	set -e; for dir in $(EXAMPLES); do (cd $$dir && golangci-lint run ./...); done
	ruff check $(PYTHON_FILES)
	ruff format --check $(PYTHON_FILES)
	@set -e; for file in $(PYTHON_FILES); do echo "mypy $$file"; mypy --config-file .ci/mypy.ini $$file; done

bench:
	$(GO) run ./cmd/crown bench

# Draws docs/performance.svg from the tables in docs/performance.md.
chart:
	$(GO) -C e2e run ./chart
