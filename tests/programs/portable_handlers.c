/* One instruction, given as -DCODE='"..."', and the ways in which its SIGILL reaches a program on any architecture. */

#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }
static void raise_again(int number) { signal(number, SIG_DFL); raise(number); }

__attribute__((noinline)) void fault(void) { __asm__ volatile(CODE); }

/* As OpenSSL does at start-up. */
__attribute__((noinline)) int probe(void)
{
    struct sigaction action = {.sa_handler = recover}, previous;
    volatile int runs = 0;
    sigaction(SIGILL, &action, &previous);
    if (!sigsetjmp(recovery, 1)) {
        fault();
        runs = 1;
    }
    sigaction(SIGILL, &previous, NULL);
    return runs;
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[argc - 1], "probe"))
        probe();
    if (!strcmp(argv[argc - 1], "handler"))
        sigaction(SIGILL, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_NODEFER}, NULL);
    if (!strcmp(argv[argc - 1], "raise"))
        raise(SIGILL);
    fault();
}
