/* Links against libfrob.so. On a CPU without AVX-512 it dies before main. */

#include <stdio.h>

int frob_count(void);

int main(void)
{
    printf("%d frobs\n", frob_count());
    return 0;
}
