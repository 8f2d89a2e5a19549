AXE_VERSION := 4.14.2
AXE_DIR := bin/axe-$(AXE_VERSION)
AXE := $(AXE_DIR)/node_modules/axe-core/axe.min.js

.PHONY: accessibility screenshots

ci: accessibility

accessibility: need-postgresql need-chromium $(AXE) ## Check every page against WCAG 2.2 AA; PICTURES=DIR keeps screenshots
	$(if $(PICTURES),mkdir -p '$(PICTURES)')
	go test ./e2e -tags accessibility -run Accessible -count 1 -timeout 30m -axe '$(CURDIR)/$(AXE)' -pictures '$(abspath $(PICTURES))'

screenshots: need-postgresql need-chromium ## Retake the screenshots in docs/images from the demo
	mkdir -p docs/images
	go test ./e2e -tags screenshots -run Screenshots -count 1

$(AXE):
	@make/need.sh npm
	npm install --prefix $(AXE_DIR) --no-save --no-audit --no-fund --ignore-scripts axe-core@$(AXE_VERSION)
