/* A library for Python to load. With -DON_LOAD it faults at once, as an extension module does in `import`. */

#ifdef ON_LOAD
__attribute__((constructor))
#endif
void fault(void)
{
#ifdef __aarch64__
    __asm__ volatile("udf #0");
#else
    __asm__ volatile("ud2");
#endif
}
