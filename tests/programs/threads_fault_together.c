/* All threads of a process fault at once, as the workers of a BLAS do. The argument is how many children do that;
   with 0 the program itself does. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };
static pthread_barrier_t all_started;

static void *fault(void *unused) {
    pthread_barrier_wait(&all_started);
    __asm__ volatile("vexp2ps %zmm1, %zmm0");
    return unused;
}

static void fault_together(void) {
    pthread_t thread;
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int i = 1; i < THREADS; i++) pthread_create(&thread, NULL, fault, NULL);
    fault(NULL);
    _exit(0);
}

int main(int argc, char **argv) {
    int children = argc > 1 ? atoi(argv[1]) : 0, died = 0, status;
    if (!children) fault_together();
    for (int i = 0; i < children; i++)
        if (!fork()) fault_together();
    while (wait(&status) > 0) died += WIFSIGNALED(status) && WTERMSIG(status) == SIGILL;
    printf("%d died of SIGILL\n", died);
}
