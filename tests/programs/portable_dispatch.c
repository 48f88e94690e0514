/* INSTRUCTION runs at start-up. With -DBIT it runs only if the kernel's hwcaps have that bit. */
#include <sys/auxv.h>

volatile int sink;

static __attribute__((noinline)) void newer(void) { __asm__ volatile(INSTRUCTION); }

__attribute__((constructor)) static void start(void) {
#ifdef BIT
  if (getauxval(AT_HWCAP) >> BIT & 1)
#endif
    newer();
  sink++;
}

int work(void) { return sink; }
