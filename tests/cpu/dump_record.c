/* Prints gcc's own reading of CPUID on one line, then the writable segments of the loader, or of a static program. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>

#define REPORT(gcc_name, linux_name) printf("%s=%d ", linux_name, !!__builtin_cpu_supports(gcc_name))
#define SAME(name) REPORT(name, name)

static int dump(struct dl_phdr_info *file, size_t size, void *is_static)
{
    if (!is_static && !strstr(file->dlpi_name, "/ld-"))
        return 0;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            fwrite((char *)file->dlpi_addr + segment->p_vaddr, 1, segment->p_memsz, stdout);
    return 0;
}

int main(int argc, char **argv)
{
    SAME("cmov"); SAME("mmx"); SAME("sse"); SAME("sse2"); SAME("ssse3"); SAME("popcnt"); SAME("aes"); SAME("avx");
    SAME("avx2"); SAME("fma"); SAME("bmi2"); SAME("sse4a"); SAME("fma4"); SAME("xop"); SAME("gfni"); SAME("avx512f");
    SAME("avx512bw"); SAME("avx512vl"); SAME("avx512dq"); SAME("avx512cd"); SAME("vpclmulqdq");
    REPORT("sse3", "pni"); REPORT("sse4.1", "sse4_1"); REPORT("sse4.2", "sse4_2"); REPORT("bmi", "bmi1");
    REPORT("pclmul", "pclmulqdq"); REPORT("avx512vnni", "avx512_vnni"); REPORT("avx512bf16", "avx512_bf16");
    putchar('\n');
    return dl_iterate_phdr(dump, argc > 1 ? argv : NULL);
}
