LINT_VERSION = v2.15.0
LINT = .tools/golangci-lint-$(LINT_VERSION)
PEERS = .peers
SYSTEMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64 linux/386

.PHONY: test test-race test-neon test-long test-models soak fuzz vet lint cross bench peers

test:
	go test ./...

test-race:
	go test -race -short ./...

# Needs qemu-aarch64-static, from Debian's qemu-user-static.
test-neon:
	GOARCH=arm64 go test -tags static -exec qemu-aarch64-static ./internal/conformance -short -devices cpu:neon

test-long:
	go test -timeout 1h ./internal/conformance -long -rapid.checks 10000

# It downloads 600 MB, once.
test-models:
	go test -count=1 ./examples/gpt2 ./examples/resnet -download

soak:
	go test -count=1 -timeout 1h -v ./internal/soak -long -skip Crowd
	go test -count=1 -timeout 1h -v -race ./internal/soak -long -run Crowd
	go test ./internal/soak -run XXX -bench Cancelling -benchtime 10x

FUZZ_TIME = 30s

fuzz:
	for parser in Safetensors Npy Zip LegacyTorch Pickle; do \
		go test ./checkpoint -run XXX -fuzz Fuzz$$parser -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s || exit; \
	done
	go test ./data -run XXX -fuzz FuzzZarr -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s
	go test ./data/internal/zarr -run XXX -fuzz FuzzChunk -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s

vet:
	go vet ./...

lint: $(LINT)
	$(LINT) run ./...

$(LINT):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv .tools/golangci-lint $@

cross:
	for system in $(SYSTEMS); do \
		CGO_ENABLED=0 GOOS=$${system%/*} GOARCH=$${system#*/} go build ./... || exit; \
	done

bench:
	go run ./bench -peers $(PEERS)
	go run ./bench -peers $(PEERS) -models
	go run ./bench -peers $(PEERS) -training
	if command -v mpicc; then $(MAKE) bench-mpi; fi

# Needs micromamba. NumPy is faster with OpenBLAS than with MKL on AMD.
peers:
	micromamba create -y -p $(abspath $(PEERS))/torch -c conda-forge python=3.12 pytorch-cpu jax safetensors transformers timm pip
	$(PEERS)/torch/bin/python -m pip install annbatch zarrs
	micromamba create -y -p $(abspath $(PEERS))/numpy -c conda-forge python=3.12 numpy 'libblas=*=*openblas'
	cd bench/peers/gomlx && GOEXPERIMENT=simd go build -o $(abspath $(PEERS))/gomlx .

include backend/cuda/cuda.mk
include api/api.mk
include dist/mpi.mk
