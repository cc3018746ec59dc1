# The targets of package dist. They need Open MPI: Debian's openmpi-bin and libopenmpi-dev.

# Ranks stay on this machine, in shared memory and on loopback, however few its cores.
LOCAL_RANKS = OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_rmaps_base_oversubscribe=1 \
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
MPI = CGO_CFLAGS="-O2 $$(mpicc --showme:compile)" CGO_LDFLAGS="$$(mpicc --showme:link)"
RANKED = ./dist/... ./examples/distributed

.PHONY: test-mpi bench-mpi

test-mpi: $(LINT) $(SIM)/lib/libcuda.so.1
	$(MPI) go vet -tags mpi $(RANKED)
	$(MPI) $(LINT) run --build-tags mpi $(RANKED)
	$(MPI) $(LOCAL_RANKS) go test -vet=off -count=1 -p 1 -tags mpi $(RANKED)
	$(MPI) $(LOCAL_RANKS) CUDA_HOME=$(SIM) LULL_CACHE=off go test -vet=off -count=1 -tags mpi ./dist -run Averaging -devices cuda:0

bench-mpi:
	CC=mpicc go build -tags mpi -o build/ ./examples/distributed
	$(LOCAL_RANKS) go run ./bench -ranks build/distributed
