/* Faults, and deals with it in the way that argv[1] names. The instruction runs on Xeon Phi alone. */

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *mode;
static sigjmp_buf recovery;

static int is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static void handler(int number)
{
    if (is("exit"))
        _exit(3);
    if (is("exit-0"))
        _exit(0);
    if (is("abort"))
        abort();
    if (!is("raise") && !is("return"))
        siglongjmp(recovery, 1);
    signal(number, SIG_DFL);
    if (is("raise"))
        raise(number);
}

__attribute__((noinline)) static void fault(void)
{
    __asm__("vexp2ps %zmm1, %zmm0");
}

int main(int argc, char **argv)
{
    mode = argc > 1 ? argv[1] : "unhandled";
    if (!is("unhandled"))
        signal(SIGILL, handler);
    if (strncmp(mode, "probe", 5) != 0)
        fault();
    for (volatile int i = 0; i < 300; i++)
        if (!sigsetjmp(recovery, 1))
            fault();
    if (is("probe-then-abort"))
        abort();
    return is("probe-then-fail") ? 5 : 0;
}
