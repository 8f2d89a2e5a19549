PREFIX ?= /usr/local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The latest v* tag, with the distance from it; before the first tag, 0.0.0 and the commit, led by its
# time so that a package manager takes a later build for an upgrade.
COMMIT = TZ=UTC git log -1 --no-show-signature --date=format-local:%Y%m%d%H%M%S --format=%cd.%h
VERSION ?= $(shell (git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+$$($(COMMIT) 2>/dev/null || echo source)") | sed 's/^v//')

LINTER_VERSION := 2.16.0
LINTER = $(shell for linter in bin/golangci-lint golangci-lint; do \
	$$linter version 2>/dev/null | grep -q 'version v\?$(LINTER_VERSION) ' && echo $$linter && break; done)

.DEFAULT_GOAL := help
.PHONY: help build run test lint generate check-generated ci install dist clean need-postgresql need-chromium need-linter

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: build need-postgresql ## Start the demo; Ctrl-C stops it
	@exec bin/redrive demo

test: need-postgresql need-chromium ## Run every test, on real PostgreSQL and Chromium
	go test ./...

build: ## Build bin/redrive
	go build -ldflags '-X main.release=$(VERSION)' -o bin/redrive ./cmd/redrive

lint: need-linter ## Run go vet and golangci-lint
	go vet -tags accessibility,drill,interop,screenshots ./...
	$(LINTER) run

generate: ## Regenerate the Go code of the templ views
	go tool templ generate

check-generated: ## Fail if the views' Go code is out of date
	go tool templ generate -check

# A file in make/ adds a check with a line such as `ci: its-target`.
ci: build check-generated lint test ## Run what continuous integration runs

install: build ## Install redrive in PREFIX/bin (PREFIX is /usr/local by default)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/redrive '$(DESTDIR)$(PREFIX)/bin/redrive'

dist: build ## Build archives, Debian packages and checksums in dist/
	@make/dist.sh '$(VERSION)' $(PLATFORMS)

clean: ## Remove bin/ and dist/; the demo's data stays
	rm -rf bin dist

need-postgresql:
	@go build -o bin/findpostgres ./make/findpostgres
	@make/need.sh postgresql

need-chromium:
	@make/need.sh chromium

need-linter:
	$(if $(LINTER),@:,GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION))

-include make/*.mk
