#include "core/statistics.h"
#include "tests/support/support.h"

static void test_quantiles(void **state)
{
    (void)state;
    double values[] = {7, -1, 0.25, 0.5, 3};
    assert_near(statistics_quantile(values, 5, 0.5), 0.5, 0);
    assert_near(statistics_quantile(values, 5, 0), -1, 0);
    assert_near(statistics_quantile(values, 5, 1), 7, 0);
    assert_near(statistics_quantile(NULL, 0, 0.5), 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_quantiles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
