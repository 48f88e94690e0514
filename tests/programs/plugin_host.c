/* Opens libplugin.so and calls it. With the argument "close" it closes the library, with "exit" it leaves it open. */

#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *plugin = dlopen("libplugin.so", RTLD_NOW);
    if (argc > 1)
        return argv[1][0] == 'c' ? dlclose(plugin) : 0;
    ((void (*)(void))dlsym(plugin, "plugin_work"))();
    return 0;
}
