// Launches three kernels, the last as often as the argument says, while other threads call the driver too. Then a call
// fails with the sticky error 700, and the program aborts.

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "cuda_divert.h"

extern "C" CUresult cuLaunchKernel_ptsz(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                        CUstream, void **, void **);

static CUresult get_function(CUfunction *function, CUmodule, const char *)
{
    static uintptr_t handle;
    *function = (CUfunction)(handle += 16);
    return CUDA_SUCCESS;
}

// One launch function that calls another, as CUDA 13's __cudaLaunchKernel does.
static CUresult pass_on(CUfunction function)
{
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}

static CUresult no_context() { return CUDA_ERROR_INVALID_CONTEXT; }

static CUfunction kernel(const char *name)
{
    CUfunction function = nullptr;
    if (cuModuleGetFunction(&function, nullptr, name) != CUDA_SUCCESS || !function)
        exit(3);
    return function;
}

int main(int argc, char **argv)
{
    divert("cuModuleGetFunction", (CUresult(*)())get_function);
    for (const char *name : {"cuLaunchKernel", "cuCtxSynchronize"})
        divert(name, succeed);
    divert("cuLaunchKernel_ptsz", (CUresult(*)())pass_on);
    divert("cuMemFree_v2", illegal_address);

    CUdevice device;
    divert("cuCtxGetDevice", no_context);
    cuCtxGetDevice(&device); // PyTorch asks like this, and goes on.

    std::atomic<bool> started(false);
    auto work = [&] {
        while (!started)
            std::this_thread::yield();
        for (int i = 0; i < 5; i++)
            if (cuCtxSynchronize() != CUDA_SUCCESS)
                exit(4);
    };
    std::thread first(work), second(work);
    started = true;
    CUfunction fill = kernel("fill"), scale = kernel("_Z5scalePf"), sum = kernel("sum");
    first.join(), second.join();

    cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    cuLaunchKernel_ptsz(scale, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    for (int left = argc > 1 ? atoi(argv[1]) : 1; left; left--)
        cuLaunchKernel(sum, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    if (cuMemFree(0) != CUDA_SUCCESS)
        abort();
}
