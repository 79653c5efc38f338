#include "io/shared_output.h"
#include "tests/support/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OFFSET = 4099, COUNT = 2 * SHARED_OUTPUT_WINDOW_BYTES + 77, END = OFFSET + COUNT };

/* Writes as a thread does that finds another at the file. Gives whether mappings are still in use. */
static bool write_while_taken(uint64_t expected_bytes)
{
    const int descriptor = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    if (descriptor < 0)
        skip();
    unsigned char *wanted = allocate_zeroed(END, 1), *found = allocate_zeroed(END + 1, 1);
    uint64_t seed = 1;
    for (int i = OFFSET; i < END; i++)
        wanted[i] = (unsigned char)random_whole(&seed, 1, 255);
    struct shared_output output = {"/dev/shm", descriptor, .is_taken = true};
    struct error error;
    shared_output_expect(&output, expected_bytes);
    assert_ok(shared_output_write(&output, OFFSET, wanted + OFFSET, COUNT, &error), &error);
    assert_int_equal(pread(descriptor, found, END + 1, 0), END);
    assert_true(memcmp(found, wanted, END) == 0);
    close(descriptor);
    free(wanted);
    free(found);
    return output.can_map;
}

static void mappings_store_the_bytes_at_any_offset(void **state)
{
    (void)state;
    if (!write_while_taken(END))
        skip(); /* this kernel cannot claim pages */
}

/* A page beyond the file's end fails as one on a full disk does. */
static void a_page_that_cannot_be_claimed_leads_to_a_plain_write(void **state)
{
    (void)state;
    assert_false(write_while_taken(SHARED_OUTPUT_WINDOW_BYTES + 5000));
}

static void pages_are_reserved_on_both_sides_of_the_first_write(void **state)
{
    (void)state;
    enum { BYTES = LEAST_RESERVED_BYTES + 5000, MIDDLE = BYTES / 2 };
    const int descriptor = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    if (descriptor < 0)
        skip();
    struct shared_output output = {"/dev/shm", descriptor, .is_taken = false};
    struct error error;
    shared_output_expect(&output, BYTES);
    assert_ok(shared_output_write(&output, MIDDLE, "voxel", 5, &error), &error);
    while (output.is_reserving)
        usleep(1000);
    shared_output_settle(&output);
    struct stat status;
    char found[8];
    assert_int_equal(fstat(descriptor, &status), 0);
    assert_int_equal(status.st_size, BYTES);
    assert_true(status.st_blocks * 512 >= BYTES);
    assert_int_equal(pread(descriptor, found, 7, MIDDLE - 1), 7);
    assert_memory_equal(found, "\0voxel", 7);
    close(descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_are_reserved_on_both_sides_of_the_first_write),
        cmocka_unit_test(mappings_store_the_bytes_at_any_offset),
        cmocka_unit_test(a_page_that_cannot_be_claimed_leads_to_a_plain_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
