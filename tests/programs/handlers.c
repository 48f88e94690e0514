/* Each way in which a SIGILL reaches a program. The argument names one. */

#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static const unsigned char marker[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static sigjmp_buf recovery;

/* vexp2ps faults on every x86 CPU but Xeon Phi. */
NOINLINE void fault(void) { __asm__ volatile("movdqu (%0), %%xmm5; vexp2ps %%zmm1, %%zmm0" : : "r"(marker)); }

static void clobber(void) { __asm__ volatile("pcmpeqb %xmm5, %xmm5"); }
static void raise_again(int number) { clobber(); signal(number, SIG_DFL); raise(number); }
static void give_up(int number) { clobber(); abort(); }
static void recover(int number) { siglongjmp(recovery, 1); }

static void handle(void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaction(SIGILL, &action, NULL);
}

NOINLINE int probe(void)
{
    int runs = 0;
    signal(SIGILL, recover);
    if (!sigsetjmp(recovery, 1)) {
        fault();
        runs = 1;
    }
    signal(SIGILL, SIG_DFL);
    return runs;
}

/* Its buffer keeps the dead frame of an earlier handler above the stack pointer. */
NOINLINE void die_over_old_frames(int number)
{
    volatile char untouched[32768];
    untouched[0] = 0;
    raise(number);
    untouched[1] = 0;
}

static void *in_thread(void *unused) { fault(); return unused; }

static void generated(void)
{
    static const unsigned char code[] = {0x62, 0xf2, 0x7d, 0x48, 0xc8, 0xc1};
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    ((void (*)(void))memcpy(pages + 4096 - sizeof code, code, sizeof code))();
}

int main(int argc, char **argv)
{
    static char stack[1 << 16];
    pthread_t thread;
#define WAY(name) if (!strcmp(argv[argc - 1], name))
    WAY("plain") fault();
    WAY("generated") generated();
    WAY("raised-again") { handle(raise_again, SA_NODEFER); fault(); }
    WAY("raised-on-return") { handle(raise_again, 0); fault(); }
    WAY("aborted") { handle(give_up, SA_SIGINFO); fault(); }
    WAY("alternate-stack") {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
        handle(give_up, SA_ONSTACK | SA_NODEFER);
        fault();
    }
    WAY("thread") { handle(give_up, 0); pthread_create(&thread, NULL, in_thread, NULL); pthread_join(thread, NULL); }
    WAY("raise") raise(SIGILL);
    WAY("kill") { if (!fork()) _exit(kill(getppid(), SIGILL)); for (;;) pause(); }
    WAY("probe") return probe();
    WAY("probe-then-fault") { probe(); fault(); }
    WAY("probe-then-abort") { probe(); die_over_old_frames(SIGABRT); }
    WAY("probe-then-raise") { probe(); die_over_old_frames(SIGILL); }
    return 0;
}
