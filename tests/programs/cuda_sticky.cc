// The typical report: a kernel is launched, and a later, innocent call returns the sticky error 700.
// The argument says how the program then dies.

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "cuda_divert.h"

__attribute__((noinline)) void compile_module(const std::string &way)
{
    CUmodule module;
    CUresult result = cuModuleLoadDataEx(&module, "", 0, nullptr, nullptr);
    const char *name, *text;
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    if (way == "throw")
        throw std::runtime_error(std::string("CUDA error: ") + text);
    if (way == "assert")
        assert(result == CUDA_SUCCESS);
    if (way == "handler")
        signal(SIGABRT, [](int) { signal(SIGABRT, SIG_DFL), abort(); });
    fprintf(stderr, "Cuda Error %s: %s\n", name, text);
    abort();
}

int main(int argc, char **argv)
{
    divert("cuLaunchKernel", succeed);
    divert("cuModuleLoadDataEx", illegal_address);
    cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    compile_module(argv[argc - 1]);
}
