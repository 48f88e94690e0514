/* A JIT compiler in miniature. It runs the code of the object file that it is given, and lists that object for
   debuggers, as "JIT Interface" in gdb's manual describes. A second argument damages the list. */

#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct jit_code_entry {
    struct jit_code_entry *next, *previous;
    const char *object;
    uint64_t size;
};

struct {
    uint32_t version, action;
    struct jit_code_entry *relevant, *first;
} __jit_debug_descriptor = {1};

__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile(""); }

int main(int argc, char **argv)
{
    static struct jit_code_entry entry, junk = {&entry, 0, "not an object", UINT64_MAX};
    char *object = mmap(0, 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    entry.object = object;
    entry.size = read(open(argv[1], O_RDONLY), object, 1 << 16);
    ElfW(Shdr) *text = (ElfW(Shdr) *)(object + ((ElfW(Ehdr) *)object)->e_shoff) + 1;
    text->sh_addr = (uintptr_t)object + text->sh_offset;

    __jit_debug_descriptor.action = 1;
    __jit_debug_descriptor.relevant = __jit_debug_descriptor.first = &entry;
    __jit_debug_register_code();

    if (argc > 2 && !strcmp(argv[2], "circle"))
        __jit_debug_descriptor.first = entry.next = &junk;
    if (argc > 2 && !strcmp(argv[2], "cut"))
        entry.size = 70;
    if (argc > 2 && !strcmp(argv[2], "wild"))
        __jit_debug_descriptor.first = (void *)-8;
    ((void (*)(void))text->sh_addr)();
    return 0;
}
