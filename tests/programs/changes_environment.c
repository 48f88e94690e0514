/* Changes its environment, then traps. */
#include <stdlib.h>

extern char **environ;

int main(int argc, char **argv) {
#if defined CLEARS
    clearenv();
#elif defined REMOVES
    unsetenv("CHANGED");
    argv[1] = NULL;
#elif !defined KEEPS
    setenv("ADDED", "a=b", 1);
    setenv("CHANGED", "new", 1);
#endif
#ifdef NAMES_ENVIRON
    if (!environ)
        return 1;
#endif
    __builtin_trap();
}
