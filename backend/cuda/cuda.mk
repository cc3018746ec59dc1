# The targets of the CUDA back end. docs/cuda.md says what each proves.

CUDA13 = $(CURDIR)/.tools/cuda13
CUDA12 = $(CURDIR)/.tools/cuda12
CUDA_PACKAGES = cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev cuda-nvcc-tools
HEADERS = targets/x86_64-linux/include
SIM_SOURCE = $(CURDIR)/backend/cuda/testdata/sim
SIM = $(CURDIR)/build/sim

$(CUDA13):
	micromamba create -q -y -p $@ -c conda-forge cuda-version=13.0 $(CUDA_PACKAGES)

# gorgonia.org/cu does not compile against CUDA 13.
$(CUDA12):
	micromamba create -q -y -p $@ -c conda-forge cuda-version=12.9 $(CUDA_PACKAGES) libcublas-dev

$(SIM)/%.o: $(SIM_SOURCE)/%.cpp $(wildcard $(SIM_SOURCE)/*.h) | $(CUDA12) $(CUDA13)
	mkdir -p $(SIM)/lib
	g++ -std=c++17 -O2 -Wall -Werror -fPIC -DSIM_FOLDER='"$(SIM_SOURCE)"' \
		-isystem $(if $(filter cublas,$*),$(CUDA12),$(CUDA13))/$(HEADERS) -c $< -o $@

# One file plays all three libraries.
$(SIM)/lib/libcuda.so.1: $(patsubst $(SIM_SOURCE)/%.cpp,$(SIM)/%.o,$(wildcard $(SIM_SOURCE)/*.cpp))
	g++ -shared -Wl,-soname,libcuda.so.1 $^ -o $@
	for name in libnvrtc.so.13 libnvrtc.so.12 libcublas.so.13; do ln -sf libcuda.so.1 $(SIM)/lib/$$name; done
