# muster and its agent are pure Go, and one setting lets every target share one build cache.
# Only the DCGM reader, a program that the agent embeds, is built with cgo.
export CGO_ENABLED := 0
# Every program is linked without debug information, so none is compiled.
export GOFLAGS := $(shell go env GOFLAGS) -gcflags=all=-dwarf=false

GOLANGCI_LINT_VERSION := 2.12.2
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/muster/tools
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

# Its cache holds absolute paths, so one shared with a checkout that has since
# been removed reports findings that the source has silenced.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache

HOST := $(shell go env GOOS)-$(shell go env GOARCH)
OTHER_AGENTS := $(addprefix bin/muster-agent-,$(filter-out $(HOST),linux-amd64 linux-arm64))

# The C compiler for each architecture's DCGM reader. Without one the agent does not read DCGM.
CC_amd64 ?= $(if $(filter linux-amd64,$(HOST)),gcc,x86_64-linux-gnu-gcc)
CC_arm64 ?= $(if $(filter linux-arm64,$(HOST)),gcc,aarch64-linux-gnu-gcc)
READER := ./internal/agent/gpu/dcgm/reader
READERS := reader-linux-amd64 reader-linux-arm64
comma := ,
has_cc = $(shell command -v $(firstword $(CC_$(1))))

CONSOLE := internal/server/console/web
CHARTS := $(CONSOLE)/src/vendor/uPlot.esm.js
WEB_TOOLS := $(CONSOLE)/node_modules/.package-lock.json
NPM_CI := npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

.PHONY: browser build charts dist host programs demo test test-live lint e2e bench docs clean $(OTHER_AGENTS) $(READERS)

# muster, and an agent for each architecture that a cluster's machines may have.
build: host $(OTHER_AGENTS)

host: charts $(filter reader-$(HOST),$(READERS))
	go build -ldflags='-s -w' -o bin/ ./cmd/muster $(if $(filter linux-%,$(HOST)),./cmd/muster-agent)

$(OTHER_AGENTS): bin/muster-agent-linux-%: reader-linux-%
	GOOS=linux GOARCH=$* go build -ldflags='-s -w' -o $@ ./cmd/muster-agent

# The tags keep Go's own resolver, so that the reader needs little of glibc and
# shares the build cache. go-dcgm's symbols must be bound lazily.
$(READERS): reader-linux-%:
	$(if $(call has_cc,$*),CGO_ENABLED=1 GOOS=linux GOARCH=$* CC='$(CC_$*)' go build -tags netgo$(comma)osusergo -buildvcs=false \
		-ldflags='-s -w -extldflags=-Wl$(comma)-z$(comma)lazy' -o internal/agent/gpu/readers/$*/dcgm $(READER),\
		@rm -f internal/agent/gpu/readers/$*/dcgm; echo 'no $(CC_$*): the $* agent will read GPUs without DCGM (see docs/gpu-health.md)')

# The console's charting library, which muster embeds.
charts: $(CHARTS)
$(CHARTS): $(CONSOLE)/package-lock.json
ifeq ($(shell command -v npm),)
	@echo 'no npm: the console will show figures in place of charts (see docs/console.md)'
else
	mkdir -p bin/.npm && cp $(CONSOLE)/package.json $< bin/.npm/ && cd bin/.npm && $(NPM_CI) --omit=dev
	cp bin/.npm/node_modules/uplot/LICENSE $(@D)/uPlot.LICENSE.txt
	cp bin/.npm/node_modules/uplot/dist/uPlot.min.css bin/.npm/node_modules/uplot/dist/uPlot.esm.js $(@D)/
endif

$(WEB_TOOLS): $(CONSOLE)/package-lock.json
	cd $(CONSOLE) && $(NPM_CI)

# Archives, Debian packages and checksums, in dist/. It needs GNU tar and dpkg-deb.
dist: export GOFLAGS += -trimpath
dist: charts $(READERS)
	scripts/dist.sh

browser: $(WEB_TOOLS)
	@scripts/install-chromium.sh

demo: build
	@scripts/demo.sh

# The compiler, the linter and the tests spend much of their time collecting garbage.
test lint: export GOGC := 400
test lint: export GOMEMLIMIT := 3GiB

# The CUE and Rego checks are tests, since muster embeds both evaluators. Tests
# on real machines mostly wait for Slurm, so more run at once than there are cores.
# Many more, and their idle machines starve the other tests. lint has run go vet.
test: lint programs browser
	go test -count=1 -timeout 45m -short -vet=off -p 3 -parallel 4 ./...

# Makes real, billed machines. PROJECT counts only on the command line, so that
# a variable left in the environment picks no project. The second command
# cleans up after an interrupt or a timeout, which end the first at once.
LIVE := go test -tags live -count=1 -timeout 60m -v ./providers/gcp -run
test-live: export MUSTER_LIVE_PROJECT := $(if $(filter command line,$(origin PROJECT)),$(PROJECT))
test-live: export MUSTER_LIVE_ZONE := $(if $(filter command line,$(origin ZONE)),$(ZONE),us-central1-a)
test-live:
	@test -n "$$MUSTER_LIVE_PROJECT" || { echo 'test-live makes billed machines; name their project: make test-live PROJECT=ID [ZONE=ZONE]' >&2; exit 1; }
	@trap : INT; $(LIVE) '^TestLiveSuite$$'; status=$$?; $(LIVE) '^TestLiveCleanUp$$' && exit $$status

lint: $(GOLANGCI_LINT) $(WEB_TOOLS)
	cd $(CONSOLE) && npx openapi-typescript ../../../../docs/openapi.json --output api.d.ts --default-non-nullable=false && npx tsc && npx tsc --project test
	go vet ./...
	$(GOLANGCI_LINT) run --allow-serial-runners ./...
ifneq ($(and $(filter linux-%,$(HOST)),$(shell command -v gcc)),)
	CGO_ENABLED=1 go vet -tags netgo,osusergo $(READER)
	CGO_ENABLED=1 $(GOLANGCI_LINT) run --allow-serial-runners --build-tags netgo,osusergo $(READER)
endif

$(GOLANGCI_LINT):
	scripts/install-lint.sh $(GOLANGCI_LINT_VERSION) $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)

# Slurm, munge and sshd for the sandbox's machines. Nothing is installed or started.
programs: host
	$(if $(filter linux-%,$(HOST)),bin/muster sandbox prepare)

e2e: programs browser
	go test -count=1 -timeout 45m -parallel 4 -v -run '$(if $(RUN),^$(RUN)$$,.)' ./internal/e2e

bench: build
	go test -run '^$$' -bench . -benchtime 5x -timeout 40m ./...

# Rewrites the reference pages that are generated from source.
docs:
	UPDATE_DOCS=1 go test -count=1 -run Doc ./internal/load ./internal/policy ./internal/agent/gpu ./internal/server/console ./schema

clean:
	scripts/demo.sh stop
	rm -rf bin dist .demo internal/agent/gpu/readers/*/dcgm $(CONSOLE)/node_modules $(CONSOLE)/api.d.ts $(CONSOLE)/src/vendor/uPlot*
