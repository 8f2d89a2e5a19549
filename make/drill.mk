EVENTS ?= 100000
KILLS ?= 60

.PHONY: drill drill-short drill-disk interop

drill: need-postgresql ## Send 100,000 events through 60 kill -9s, and check every promise (EVENTS, KILLS)
	cd drill && go test -tags drill -timeout 0 -run TestCrashDrill -events $(EVENTS) -kills $(KILLS)

drill-short: ## The drill with 3,000 events and 10 kills
	@$(MAKE) --no-print-directory drill EVENTS=3000 KILLS=10

drill-disk: need-postgresql ## Fill a small disk under PostgreSQL (Linux; mounts a tmpfs, as root or through sudo)
	cd drill && go test -tags drill -v -run TestAFullDisk

# Debian keeps both servers in /usr/sbin.
interop: export PATH := $(PATH):/usr/sbin
interop: need-postgresql ## Test behind nginx and PgBouncer, and sign in through a real OpenID provider
	@for program in nginx pgbouncer npm; do make/need.sh $$program || exit; done
	cd interop/provider && npm ci --ignore-scripts --no-audit --no-fund
	cd interop && go test -tags interop -v

ci: interop drill-short $(if $(filter Linux,$(shell uname)),drill-disk)
