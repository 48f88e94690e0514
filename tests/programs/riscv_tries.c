/* Runs each RISC-V instruction given in hex. Prints AT_HWCAP, then 1 for each that raised SIGILL and 0 for the rest.
   a0 to a5 point to a buffer, and the vector unit, if there is one, is set to 32-bit elements. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { C_NOP = 0x0001, RET = 0x00008067, VSETIVLI_4_E32 = 0xcd027057 };

static sigjmp_buf back;
static _Alignas(64) char buffer[4096];

static void caught(int number) { siglongjmp(back, number); }

static int faults(uint32_t word) {
  uint32_t *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  code[0] = (word & 3) == 3 ? word : word | C_NOP << 16;
  code[1] = RET;
  __builtin___clear_cache((char *)code, (char *)(code + 2));
  int number = sigsetjmp(back, 1);
  if (!number)
    ((void (*)(void *, void *, void *, void *, void *, void *))code)(buffer, buffer, buffer, buffer, buffer, buffer);
  return number == SIGILL;
}

int main(int count, char **words) {
  signal(SIGILL, caught);
  signal(SIGTRAP, caught);
  printf("%lu\n", getauxval(AT_HWCAP));
  for (int i = 1; i < count; i++) {
    faults(VSETIVLI_4_E32);
    printf("%d\n", faults(strtoul(words[i], 0, 16)));
  }
}
