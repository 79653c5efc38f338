#include "core/ramp.h"
#include "core/size.h"
#include "tests/support/support.h"

#include <math.h>
#include <time.h>

enum { LONGEST = 512 };

static void test_lengths_are_smooth_and_not_wasteful(void **state)
{
    (void)state;
    for (int least = 16; least < 1 << 21; least += 1 + least / 300) {
        int length = ramp_transform_length(least);
        assert_in_range(length, least, least + int_max(least / 3, 15));
        assert_int_equal(length % 16, 0);
        for (int factor = 2; factor <= 7; factor++)
            while (length % factor == 0)
                length /= factor;
        assert_int_equal(length, 1);
    }
    assert_int_equal(ramp_transform_length(2048), 2048);
}

/* The integral of |f| cos(2 pi f lag) up to Nyquist, by the midpoint rule. */
static double band_limited_kernel(int lag)
{
    enum { STEPS = 20000 };
    double sum = 0;
    for (int i = 0; i < STEPS; i++) {
        const double frequency = (i + 0.5) / (2 * STEPS);
        sum += frequency * cos(2 * M_PI * frequency * lag) / STEPS;
    }
    return sum;
}

static void test_the_gains_transform_back_to_the_band_limited_kernel(void **state)
{
    (void)state;
    const int lengths[] = {16, 20, 96};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        const int length = lengths[i];
        float gains[LONGEST];
        struct error error;
        assert_ok(ramp_spectrum(WINDOW_RAM_LAK, 1, length, gains, &error), &error);
        for (int lag = 0; lag <= length / 2; lag++) {
            double real = 0, imaginary = 0;
            for (int bin = 0; bin < length; bin++) {
                real += gains[bin] * cos(2 * M_PI * bin * lag / length);
                imaginary += gains[bin] * sin(2 * M_PI * bin * lag / length);
            }
            assert_near(real, band_limited_kernel(lag), 1e-7);
            assert_near(imaginary, 0, 1e-7);
        }
    }
}

/* The tail of 1 / lag^2 beyond half the length leaves 2 / (pi^2 length). A direct sum would take half a
 * minute. */
static void test_the_widest_detector_keeps_its_zero_frequency(void **state)
{
    (void)state;
    enum { LENGTH = 1 << 19 };
    static float gains[LENGTH];
    struct error error;
    const clock_t start = clock();
    assert_ok(ramp_spectrum(WINDOW_RAM_LAK, 1, LENGTH, gains, &error), &error);
    assert_true(!CAN_MEASURE || clock() - start < 3 * CLOCKS_PER_SEC);
    assert_near(gains[0] * M_PI * M_PI * LENGTH * LENGTH, 2, 1e-6);
    assert_near(gains[LENGTH / 4] * LENGTH, 0.25, 1e-6);
}

static void test_windows_are_stretched_to_the_cutoff(void **state)
{
    (void)state;
    const struct {
        enum ramp_window window;
        double halfway, at_cutoff;
    } windows[] = {{WINDOW_RAM_LAK, 1, 1},
                   {WINDOW_SHEPP_LOGAN, 0.900316, 0.636620},
                   {WINDOW_COSINE, 0.707107, 0},
                   {WINDOW_HAMMING, 0.54, 0.08},
                   {WINDOW_HANN, 0.5, 0}};
    float plain[LONGEST], gains[LONGEST];
    struct error error;
    assert_ok(ramp_spectrum(WINDOW_RAM_LAK, 1, LONGEST, plain, &error), &error);
    for (int i = 0; i < COUNT_OF(windows); i++)
        for (int last = LONGEST / 2; last > 0; last -= 96) {
            assert_ok(ramp_spectrum(windows[i].window, 2.0 * last / LONGEST, LONGEST, gains, &error), &error);
            assert_near(gains[0] / plain[0], 1, 1e-6);
            assert_near(gains[last / 2] / plain[last / 2], windows[i].halfway, 1e-6);
            assert_near(gains[last] / plain[last], windows[i].at_cutoff, 1e-6);
            for (int bin = last + 1; bin < LONGEST - last; bin++)
                assert_near(gains[bin], 0, 0);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lengths_are_smooth_and_not_wasteful),
        cmocka_unit_test(test_the_gains_transform_back_to_the_band_limited_kernel),
        cmocka_unit_test(test_the_widest_detector_keeps_its_zero_frequency),
        cmocka_unit_test(test_windows_are_stretched_to_the_cutoff),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
