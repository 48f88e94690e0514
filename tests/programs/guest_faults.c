/* guest_faults FAULT WAY: an instruction that some CPU or kernel refuses, and what the program does about signals. */

#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

#if defined __aarch64__
#define INSTRUCTIONS(X)                                                                                                \
    X(lse, ".arch armv8.1-a; sub sp, sp, #16; swp wzr, wzr, [sp]; add sp, sp, #16")                                    \
    X(sve, ".arch armv8.2-a+sve; ptrue p0.b")                                                                          \
    X(sme, ".inst 0xd503477f, 0xd503467f") /* smstart; smstop */                                                       \
    X(cssc, ".inst 0xdac02129")            /* abs x9, x9 */                                                            \
    X(sign, ".arch armv8.3-a; pacia x9, sp")                                                                           \
    X(forged_return, ".arch armv8.3-a; paciasp; eor x30, x30, #1 << 50; autiasp")                                      \
    X(system_register, "mrs x9, ttbr0_el1")                                                                            \
    X(trap, "udf #0xdead")
#elif defined __arm__
#define INSTRUCTIONS(X) X(trap, ".inst 0xe7f000f0")
#else
#define INSTRUCTIONS(X)                                                                                                \
    X(avx, "vxorps %ymm0, %ymm0, %ymm0")                                                                               \
    X(avx2, "vpabsd %ymm0, %ymm0")                                                                                     \
    X(trap, "ud2")
#endif

#define DEFINE(name, code) NOINLINE void name(void) { __asm__ volatile(code); }
INSTRUCTIONS(DEFINE)

/* Generated code with no landing pad, called through a pointer to it with a null argument. */
static void call_generated(unsigned first, int protection)
{
    unsigned *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code[0] = first;
    code[1] = 0xd65f03c0; /* ret */
    __builtin___clear_cache((char *)code, (char *)(code + 2));
    mprotect(code, 4096, PROT_READ | PROT_EXEC | protection);
    ((void (*)(void *))code)(NULL);
}
static void no_landing_pad(void) { call_generated(0xaa0003e1 /* mov x1, x0 */, 0x10 /* PROT_BTI */); }
static void null_at_entry(void) { call_generated(0xf9400000 /* ldr x0, [x0] */, 0); }

static void (*fault)(void);
static sigjmp_buf recovery;

static void raise_again(int number) { signal(number, SIG_DFL); raise(number); }
static void give_up(int number) { abort(); }
static void crash(int number) { *(volatile int *)8 = 1; }
static void recover(int number) { siglongjmp(recovery, 1); }
static void *in_thread(void *unused) { fault(); return unused; }

static void handle(int number, void (*handler)(int), int flags)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

#if defined __aarch64__
#define PROBED cssc
#elif defined __arm__
#define PROBED trap
#else
#define PROBED avx2
#endif

NOINLINE void probe(void)
{
    signal(SIGILL, recover);
    if (!sigsetjmp(recovery, 1)) {
        PROBED();
        exit(0);
    }
    signal(SIGILL, SIG_DFL);
}

/* Its buffer keeps the dead frame of an earlier handler above the stack pointer. */
NOINLINE void die_over_old_frames(int number)
{
    volatile char untouched[32768];
    untouched[0] = 0;
    raise(number);
    untouched[1] = 0;
}

/* Another process sends the signal while this one computes, or waits in a system call. */
static void be_sent(int number, int busy)
{
    pid_t parent = getpid();
    volatile int *ready = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!fork()) {
        while (!*ready)
            usleep(1000);
        _exit(kill(parent, number));
    }
    for (;;)
        if (*ready = 1, !busy)
            pause();
}

int main(int argc, char **argv)
{
    pthread_t thread;
#define CHOOSE(name, code) if (!strcmp(argv[1], #name)) fault = name;
    INSTRUCTIONS(CHOOSE) CHOOSE(no_landing_pad, ) CHOOSE(null_at_entry, )

#define WAY(name) if (!strcmp(argv[2], name))
    WAY("raised-on-return") handle(SIGILL, raise_again, 0);
    WAY("faulthandler") handle(SIGILL, raise_again, SA_ONSTACK | SA_NODEFER); /* as Python's does */
    WAY("aborted") handle(SIGILL, give_up, 0);
    WAY("aborted-with-siginfo") handle(SIGILL, give_up, SA_SIGINFO);
    WAY("aborted-on-alternate-stack") handle(SIGILL, give_up, SA_ONSTACK | SA_NODEFER);
    WAY("handler-crashed") handle(SIGILL, crash, 0);
    WAY("aborted-in-thread") {
        handle(SIGILL, give_up, 0);
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    }
    WAY("segv-aborted") { probe(); handle(SIGSEGV, give_up, SA_ONSTACK | SA_NODEFER); }
    WAY("segv-survived-then-aborted") {
        handle(SIGSEGV, recover, 0);
        if (!sigsetjmp(recovery, 1))
            null_at_entry();
        handle(SIGILL, give_up, 0);
    }
    WAY("probe-then-abort") { probe(); die_over_old_frames(SIGABRT); }
    WAY("probe-then-raise") { probe(); die_over_old_frames(SIGILL); }
    WAY("probe-then-watchdog") { probe(); handle(SIGALRM, give_up, 0); be_sent(SIGALRM, 1); }
    WAY("probe-then-masked-watchdog") {
        struct sigaction action = {.sa_handler = give_up};
        sigfillset(&action.sa_mask);
        sigaction(SIGALRM, &action, NULL);
        probe();
        die_over_old_frames(SIGALRM);
    }
    WAY("killed") be_sent(SIGILL, 0);
    WAY("killed-raised-on-return") { probe(); handle(SIGILL, raise_again, 0); be_sent(SIGILL, 1); }
    WAY("killed-faulthandler") { probe(); handle(SIGILL, raise_again, SA_ONSTACK | SA_NODEFER); be_sent(SIGILL, 0); }
    fault();
    return 0;
}
