# lull.api is all that lull exports, as apidiff writes it. The bridge to cu is in it too, so these
# targets need CUDA's headers.

APIDIFF_VERSION = v0.0.0-20261121134650-e1094eeca1b5
APIDIFF = .tools/apidiff-$(APIDIFF_VERSION)
COMPARE = $(CU) GOFLAGS="-tags=cu $(1)" $(APIDIFF) -m
MODULE = github.com/lullgraph/lull

.PHONY: api api-compatible record-api

$(APIDIFF):
	GOBIN=$(CURDIR)/.tools go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv .tools/apidiff $@

# apidiff succeeds whatever it finds.
api-compatible: $(APIDIFF) | $(CUDA12)
	@changes=$$($(COMPARE) -incompatible api/lull.api $(MODULE) 2>&1 | grep -v '^Ignoring internal'); \
	[ -z "$$changes" ] || { echo "$$changes"; echo "These changes would break programs."; exit 1; }

# What is not recorded would not be protected.
api: api-compatible
	@changes=$$($(COMPARE) api/lull.api $(MODULE) 2>&1 | grep -v '^Ignoring internal'); \
	[ -z "$$changes" ] || { echo "$$changes"; echo "If these are to stay for good, run make record-api."; exit 1; }

record-api: api-compatible
	$(call COMPARE,-trimpath) -w api/lull.api $(MODULE)
