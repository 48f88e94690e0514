/* Usage: arm_try arm|thumb HEX...
   Prints AT_PLATFORM, AT_HWCAP and AT_HWCAP2, then the signal that each instruction raises, or 0.
   r0 points to a buffer. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static sigjmp_buf back;
static _Alignas(64) char buffer[512];

static void caught(int number) { siglongjmp(back, number); }

int main(int argc, char **argv) {
    int thumb = !strcmp(argv[1], "thumb");
    signal(SIGILL, caught);
    signal(SIGTRAP, caught);
    printf("%s %lu %lu\n", (char *)getauxval(AT_PLATFORM), getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
    for (int i = 2; i < argc; i++) {
        char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        size_t length = strlen(argv[i]) / 2;
        for (size_t n = 0; n < length; n++)
            sscanf(argv[i] + 2 * n, "%2hhx", code + n);
        memcpy(code + length, thumb ? "\x70\x47\x70\x47" : "\x1e\xff\x2f\xe1", 4); /* bx lr */
        __builtin___clear_cache(code, code + length + 4);
        int number = sigsetjmp(back, 1);
        if (!number)
            ((void (*)(char *))(code + thumb))(buffer + sizeof buffer / 2);
        printf("%d\n", number);
    }
}
