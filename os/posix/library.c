#include "os/library.h"

#include "os/process.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

void *library_open(const char *name, enum library_mode mode)
{
    static const int flags[] = {[LIBRARY_PRIVATE] = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE,
                                [LIBRARY_GLOBAL] = RTLD_NOW | RTLD_GLOBAL};
    return dlopen(name, flags[mode]);
}

bool library_find(void *library, const char *name, void *pointer)
{
    /* ISO C has no cast from a data pointer to a function pointer. */
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol;
}

/* The loader's entry for the program itself has no name. */
char *library_own_path(void)
{
    static const char inside = 0;
    Dl_info info;
    struct link_map *entry = NULL;
    const bool is_library = dladdr1(&inside, &info, (void **)&entry, RTLD_DL_LINKMAP) && entry->l_name[0];
    return is_library ? strdup(entry->l_name) : process_program_path();
}

const char *library_failure(void)
{
    return dlerror();
}
