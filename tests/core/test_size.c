#include "core/size.h"
#include "tests/support/support.h"

static void test_sizes_stick_at_overflow(void **state)
{
    (void)state;
    const uint64_t half = (uint64_t)1 << 32;
    assert_int_equal(size_times(half, half - 1), 0xFFFFFFFF00000000U);
    assert_int_equal(size_times(half, half), SIZE_OVERFLOW);
    assert_int_equal(size_times(half, 0), 0);
    assert_int_equal(size_times3(2048, 2048, 1025), 4299161600U);
    assert_int_equal(size_times3(half, half, 2), SIZE_OVERFLOW);
    assert_int_equal(size_add(UINT64_MAX - 3, 2), UINT64_MAX - 1);
    assert_int_equal(size_add(UINT64_MAX - 3, 4), SIZE_OVERFLOW);
    assert_int_equal(size_less(3, 4), 0);
}

static void test_counts_stay_within_their_bounds(void **state)
{
    (void)state;
    assert_int_equal(size_count(99, 10, 1, 20), 9);
    assert_int_equal(size_count(9, 10, 1, 20), 1);
    assert_int_equal(size_count((uint64_t)1 << 40, 1, 1, 20), 20);
    assert_int_equal(size_count(5, 0, 1, 20), 5);
}

static void assert_span(struct span span, int first, int count)
{
    assert_int_equal(span.first, first);
    assert_int_equal(span.count, count);
}

static void test_spans(void **state)
{
    (void)state;
    const struct span low = {-2, 5}, middle = {1, 6}, high = {7, 2}, empty = {100, 0};
    assert_span(span_overlap(low, middle), 1, 2);
    assert_int_equal(span_overlap(low, high).count, 0);
    assert_span(span_hull(high, low), -2, 11);
    assert_span(span_hull(empty, low), -2, 5);
    assert_span(span_hull(low, empty), -2, 5);
    assert_true(span_holds(middle, 1) && span_holds(middle, 6));
    assert_false(span_holds(middle, 0) || span_holds(middle, 7) || span_holds(empty, 100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_stick_at_overflow),
        cmocka_unit_test(test_counts_stay_within_their_bounds),
        cmocka_unit_test(test_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
