#include "os/locale.h"

#include <locale.h>

struct os_locale os_locale_enter(void)
{
    /* For "C", glibc and musl return a static object: there is nothing to fail or to free. */
    return (struct os_locale){uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0))};
}

void os_locale_leave(struct os_locale previous)
{
    uselocale(previous.handle);
}
