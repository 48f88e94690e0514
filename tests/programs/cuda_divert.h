/* Without a GPU no kernel can fault. But each entry point of the real driver calls through a writable slot, which a
 * program can overwrite in its own process. The entry point, the driver's log, the stack and the core are then real. */

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

static CUresult succeed() { return CUDA_SUCCESS; }
static CUresult illegal_address() { return CUDA_ERROR_ILLEGAL_ADDRESS; }

/* Redirects the first `call *slot(%rip)` of the entry point. */
static void divert(const char *entry_point, CUresult (*replacement)())
{
    char *call = (char *)memmem(dlsym(RTLD_DEFAULT, entry_point), 256, "\xff\x15", 2);
    int distance;
    memcpy(&distance, call + 2, sizeof distance);
    memcpy(call + 6 + distance, &replacement, sizeof replacement);
}
