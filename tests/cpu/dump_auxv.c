/* Prints AT_HWCAP, AT_HWCAP2 and AT_PLATFORM on one line, then the writable data of the loader, or of a static program. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

static int dump(struct dl_phdr_info *file, size_t size, void *unused)
{
    if (getauxval(AT_BASE) && !strstr(file->dlpi_name, "/ld-"))
        return 0;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            fwrite((char *)file->dlpi_addr + (segment->p_vaddr & -8), 1, segment->p_memsz, stdout);
    return 0;
}

int main(void)
{
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    printf("%lu %lu %s\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2), platform ? platform : "none");
    return dl_iterate_phdr(dump, NULL);
}
