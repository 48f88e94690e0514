/* sent-signal: the shell says "Illegal instruction", though every instruction was legal. */

#include <signal.h>

int main(void)
{
    return raise(SIGILL);
}
