/* The locale is told by MB_CUR_MAX, which is 1 only in "C". C.UTF-8 is the one other locale that needs no
 * installing. */
#include "os/locale.h"
#include "os/thread.h"
#include "tests/support/support.h"

#include <locale.h>
#include <stdlib.h>

static void *measure_characters(void *longest)
{
    *(size_t *)longest = MB_CUR_MAX;
    return NULL;
}

static void entry_points_and_new_threads_use_the_c_locale(void **state)
{
    (void)state;
    if (!setlocale(LC_ALL, "C.UTF-8"))
        skip();
    struct thread thread;
    size_t in_thread = 0;
    assert_int_equal(thread_start(&thread, measure_characters, &in_thread), 0);
    thread_join(&thread);
    assert_int_equal(in_thread, 1);
    assert_true(MB_CUR_MAX > 1);

    const struct os_locale callers = os_locale_enter();
    os_locale_leave(os_locale_enter());
    assert_int_equal(MB_CUR_MAX, 1);
    os_locale_leave(callers);
    assert_true(MB_CUR_MAX > 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(entry_points_and_new_threads_use_the_c_locale)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
