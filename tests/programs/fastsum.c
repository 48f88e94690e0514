/* A program, or with -DLIBRARY a Node addon or an R package's code. With -march=haswell it uses AVX as it starts. */

volatile double total = 1;

__attribute__((constructor)) void warm_up(void)
{
    total = total * 3 + 1;
}

#ifdef LIBRARY
void *napi_register_module_v1(void *environment, void *exports)
{
    return exports;
}
#else
int main(int count, char **arguments)
{
    extern void *dlopen(const char *, int);
    return count > 1 && !dlopen(arguments[1], 1);
}
#endif
