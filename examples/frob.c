/* A library as -march=native builds it on a machine with AVX-512: its constructor clears a
 * structure with one 32-byte store. Written as assembly, so that every compiler gives the same code. */

static struct {
    long header[3];
    char counters[32];
} state;

__attribute__((constructor)) void frob_init(void)
{
    __asm__ volatile("vpxor %%xmm0, %%xmm0, %%xmm0\n\t"
                     "vmovdqu8 %%ymm0, 0x18(%%rax)\n\t"
                     "vzeroupper"
                     :
                     : "a"(&state)
                     : "xmm0", "memory");
}

int frob_count(void)
{
    return state.counters[0];
}
