#include "engine/compute.h"
#include "tests/engine/arrays.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

static void *upload(const void *bytes, size_t count)
{
    return memcpy(allocate_zeroed(count, 1), bytes, count);
}

static void download(void *bytes, void *memory, size_t count)
{
    memcpy(bytes, memory, count);
    free(memory);
}

static void host_arrays_are_copied_directly(void **state)
{
    (void)state;
    check_arrays(&(struct array_memory){"\"cpu\"", DEVICE_CPU, NULL, upload, download});
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(host_arrays_are_copied_directly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
