/* Loads a library and maps its first page again just below it, as in-process symbolizers do, then calls its `f`. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    void (*f)(void) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "f");
    Dl_info library;
    dladdr(f, &library);
    mmap((char *)library.dli_fbase - 4096, 4096, PROT_READ, MAP_PRIVATE | MAP_FIXED, open(argv[argc - 1], O_RDONLY), 0);
    f();
}
