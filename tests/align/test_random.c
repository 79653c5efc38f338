/* The alignment that a reconstruction chooses for random scans of every kind. FDK_ALIGN_SEEDS sets how many
 * of each kind are tried. */
#include "tests/align/random_scene.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SEEDS = 10, FEW_SEEDS = 3 };

/* In pixels and in degrees. */
static const double TOLERANCE = 0.3;

static int seed_count(void)
{
    const char *text = getenv("FDK_ALIGN_SEEDS");
    return text ? (int)strtol(text, NULL, 10) : skips_slow_tests() ? FEW_SEEDS : DEFAULT_SEEDS;
}

static void aligned_scans_keep_exactly_the_defaults(void **state)
{
    (void)state;
    for (enum scan_kind kind = 0; kind < SCAN_KINDS; kind++)
        for (int seed = 0; seed < seed_count(); seed++) {
            struct random_scene drawn;
            random_scene_draw(kind, seed, &drawn);
            scene_write(&drawn.scene);
            const struct alignment found = align_scene(drawn.run);
            require(found.axis_offset_px.value == 0 && found.axis_tilt_deg.value == 0 &&
                        found.direction == DIRECTION_AS_GIVEN,
                    "%s %d: %g px, %g degrees, \"%s\"", SCAN_KIND_NAMES[kind], seed,
                    found.axis_offset_px.value, found.axis_tilt_deg.value, direction_word(found.direction));
        }
}

struct counters {
    int right, kept, worse;
};

/* The default is 0. */
static void count_value(double chosen, double truth, struct counters *counters)
{
    counters->right += fabs(chosen - truth) <= TOLERANCE;
    counters->kept += chosen == 0;
    counters->worse += fabs(chosen - truth) > fabs(truth);
}

static double either_sign(uint64_t *seed, double least, double most)
{
    const double size = random_between(seed, least, most);
    return random_fraction(seed) < 0.5 ? size : -size;
}

/* Many of these samples are round, faint or mostly outside the field of view, and determine only some of the
 * parameters. */
static void misaligned_scans_are_corrected_or_left_alone(void **state)
{
    (void)state;
    mark_slow(); /* a few seeds say nothing about a rate */
    int right_offsets = 0;
    for (enum scan_kind kind = 0; kind < SCAN_TINY; kind++) {
        struct counters offsets = {0}, tilts = {0};
        int reversals = 0;
        for (int seed = 0; seed < seed_count(); seed++) {
            struct random_scene drawn;
            random_scene_draw(kind, seed, &drawn);
            uint64_t fault_seed = 1000 + (uint64_t)seed;
            random_fraction(&fault_seed);
            drawn.scene.offset_px = either_sign(&fault_seed, 1, 4);
            drawn.scene.tilt_deg = either_sign(&fault_seed, 1, 2);
            drawn.scene.is_reversed = true;
            scene_write(&drawn.scene);
            const struct alignment found = align_scene(drawn.run);
            count_value(found.axis_offset_px.value, drawn.scene.offset_px, &offsets);
            count_value(found.axis_tilt_deg.value, drawn.scene.tilt_deg, &tilts);
            reversals += found.direction == DIRECTION_REVERSED;
        }
        printf("%s: offsets %d right, %d kept, %d worse; tilts %d right, %d kept, %d worse; %d reversed\n",
               SCAN_KIND_NAMES[kind], offsets.right, offsets.kept, offsets.worse, tilts.right, tilts.kept,
               tilts.worse, reversals);
        /* An undetected reversal of the direction biases the axis. */
        assert_in_range(offsets.worse + tilts.worse, 0, seed_count() / 50);
        right_offsets += offsets.right;
    }
    assert_true(right_offsets >= 0.6 * SCAN_TINY * seed_count());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(aligned_scans_keep_exactly_the_defaults),
        scratch_test(misaligned_scans_are_corrected_or_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
