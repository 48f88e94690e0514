/* handled-probe: gdb stops on a SIGILL that the program expects, and survives. */

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

int main(void)
{
    signal(SIGILL, recover);
    if (sigsetjmp(recovery, 1))
        return puts("no AVX-512ER") < 0;
    __asm__ volatile("vexp2ps %zmm1, %zmm0");
    return puts("AVX-512ER") < 0;
}
