/* The second of three threads faults, two calls deep. With an argument it first waits for a debugger to set `go`. */

#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile int go;
static pthread_barrier_t started;

__attribute__((noinline)) void exponentiate(void)
{
    __asm__ volatile("vexp2ps %zmm1, %zmm0");
}

static void *worker(void *unused)
{
    pthread_barrier_wait(&started);
    while (!go)
        usleep(1000);
    exponentiate();
    return unused;
}

static void *bystander(void *unused)
{
    pthread_barrier_wait(&started);
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t faulting, idle;
    go = argc == 1;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* under Yama only a parent may attach */
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&faulting, NULL, worker, NULL);
    pthread_create(&idle, NULL, bystander, NULL);
    puts("started");
    fflush(stdout);
    return pthread_join(faulting, NULL);
}
