/* Makes the library independent of its caller's locale.
 *
 * strtod, snprintf, <ctype.h> and cJSON all follow the calling thread's locale, so under de_DE "0.5" would
 * be read as 0. Each entry point of the library therefore switches its thread to the "C" locale until it
 * returns, and thread_start() does so for the library's own threads. Other threads are not affected. */
#ifndef FDK_OS_LOCALE_H
#define FDK_OS_LOCALE_H

struct os_locale {
    void *handle;
};

/* Returns the locale that the thread had. It cannot fail, and calls may be nested. */
struct os_locale os_locale_enter(void);
void os_locale_leave(struct os_locale previous);

#endif
