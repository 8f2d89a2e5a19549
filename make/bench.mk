# bench/ is a module of its own, so that the peers stay out of the product's go.mod.
.PHONY: bench build-bench lint-bench

bench: build build-bench need-postgresql ## Measure Redrive beside its peers (Linux); BENCH=-help lists the flags
	@bin/bench $(BENCH)

build-bench:
	@go -C bench build -o ../bin/bench .
	@go -C bench build -o ../bin/bench-peer ./peer

lint: lint-bench
lint-bench: need-linter
	go -C bench vet ./...
	cd bench && $(patsubst bin/%,../bin/%,$(LINTER)) run
