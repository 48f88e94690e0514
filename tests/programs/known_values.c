/* Traps with the bytes 0, 1, 2... in vector registers. The ymm part needs -DAVX. */

unsigned char bytes[64];

__attribute__((noinline)) void load(void)
{
    __asm__ volatile("movq (%0), %%mm1\n\t"
                     "movdqu 8(%0), %%xmm2\n\t"
#ifdef AVX
                     "vmovdqu 32(%0), %%ymm3\n\t"
#endif
                     "ud2"
                     :
                     : "r"(bytes)
                     : "memory");
}

int main(void)
{
    for (int i = 0; i < 64; i++)
        bytes[i] = i;
    load();
    return 0;
}
