/* Faults on every x86 CPU but Xeon Phi, the only one that had AVX-512ER. */

__attribute__((noinline)) void exponentiate(void)
{
    __asm__ volatile("vexp2ps %zmm1, %zmm0");
}

int main(void)
{
    exponentiate();
    return 0;
}
