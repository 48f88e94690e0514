/* deliberate-trap: under clang's -fsanitize-trap=undefined, as in zig's C compiler, undefined behaviour is a SIGILL. */

#include <limits.h>

int main(int argc, char **argv)
{
    return INT_MAX + argc;
}
