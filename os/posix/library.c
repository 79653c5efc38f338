#include "os/library.h"

#include <dlfcn.h>
#include <string.h>

void *library_open(const char *name, enum library_mode mode)
{
    static const int flags[] = {[LIBRARY_PRIVATE] = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE,
                                [LIBRARY_GLOBAL] = RTLD_NOW | RTLD_GLOBAL,
                                [LIBRARY_IF_LOADED] = RTLD_LAZY | RTLD_NOLOAD};
    return dlopen(name, flags[mode]);
}

void library_close(void *library)
{
    dlclose(library);
}

bool library_find(void *library, const char *name, void *pointer)
{
    /* ISO C has no cast from a data pointer to a function pointer. */
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol;
}

const char *library_failure(void)
{
    return dlerror();
}
