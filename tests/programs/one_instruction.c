/* Runs the instructions given as -DCODE='"..."' in a function of their own. */

#ifndef CODE
#define CODE "vpaddd %ymm1, %ymm2, %ymm3"
#endif

__attribute__((noinline)) static void hidden(void)
{
    __asm__(CODE);
}

int main(void)
{
    hidden();
    return 0;
}
