/* A library that faults on every CPU but Xeon Phi. -DWHEN=constructor or destructor says when; else when called. */

#ifndef WHEN
#define WHEN used
#endif

__attribute__((WHEN)) void plugin_work(void)
{
#ifdef ANOTHER_BUILD
    __asm__ volatile("vpaddd %ymm2, %ymm1, %ymm0");
#else
    __asm__ volatile("vexp2ps %zmm1, %zmm0");
#endif
}
