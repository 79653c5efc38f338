#include "io/file/shared_output.h"
#include "tests/support/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OFFSET = 4099, COUNT = 2 * HUGE_PAGE_BYTES + 77, END = OFFSET + COUNT };

/* Gives whether the mapping is still in use. */
static bool write_with_file_cut_to(off_t bytes)
{
    const int descriptor = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    if (descriptor < 0)
        skip();
    unsigned char *wanted = allocate_zeroed(END, 1), *found = allocate_zeroed(END + 1, 1);
    uint64_t seed = 1;
    for (int i = OFFSET; i < END; i++)
        wanted[i] = (unsigned char)random_whole(&seed, 1, 255);
    struct shared_output output = {"/dev/shm", descriptor, .is_prepared = false};
    struct error error;
    shared_output_expect(&output, END);
    assert_int_equal(ftruncate(descriptor, bytes), 0);
    assert_ok(shared_output_write(&output, OFFSET, wanted + OFFSET, COUNT, &error), &error);
    const bool can_map = output.can_map;
    shared_output_unmap(&output);
    assert_int_equal(pread(descriptor, found, END + 1, 0), END);
    assert_true(memcmp(found, wanted, END) == 0);
    close(descriptor);
    free(wanted);
    free(found);
    return can_map;
}

static void mappings_store_the_bytes_at_any_offset(void **state)
{
    (void)state;
    if (!write_with_file_cut_to(END))
        skip(); /* this kernel cannot claim pages */
}

/* A page beyond the file's end fails as one on a full disk does. */
static void a_page_that_cannot_be_claimed_leads_to_a_plain_write(void **state)
{
    (void)state;
    assert_false(write_with_file_cut_to(HUGE_PAGE_BYTES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {

        cmocka_unit_test(mappings_store_the_bytes_at_any_offset),
        cmocka_unit_test(a_page_that_cannot_be_claimed_leads_to_a_plain_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
