/* Alignment with some keys given and others "auto", and its behaviour with threads, memory limits and
 * cancellation. */
#include "tests/align/aligner.h"

#include "core/text.h"

#include <stdatomic.h>
#include <string.h>

static const struct scene SCENE = {
    &PEBBLES, 96, .offset_px = 3.4, .tilt_deg = -1.5, .views = 110, .step_deg = 2, .is_reversed = true};

enum { WARNINGS_BYTES = 1024 };

static void keep_warnings(void *context, enum note_level level, const char *text)
{
    if (level == NOTE_WARNING)
        text_append(context, WARNINGS_BYTES, "%s\n", text);
}

static void any_keys_may_be_given(void **state)
{
    (void)state;
    const char *const settings[] = {"geometry.axis_offset_px=3.4", "geometry.axis_tilt_deg=-1.5",
                                    "geometry.direction=reversed"};
    scene_write(&SCENE);
    for (int given = 1; given < 8; given++) {
        char warnings[WARNINGS_BYTES] = "";
        struct run run = {.observer = &(struct observer){keep_warnings, .context = warnings}};
        for (int key = 0, count = 0; key < COUNT_OF(settings); key++)
            if (given >> key & 1)
                run.settings[count++] = settings[key];
        const struct alignment found = align_scene(run);
        assert_near(found.axis_offset_px.value, 3.4, given & 1 ? 0 : PARTIAL_TOLERANCE);
        assert_near(found.axis_tilt_deg.value, -1.5, given & 2 ? 0 : PARTIAL_TOLERANCE);
        assert_int_equal(found.direction, DIRECTION_REVERSED);
        assert_string_equal(warnings, "");
    }
}

static void a_wrong_key_is_kept_with_a_warning_and_biases_no_other(void **state)
{
    (void)state;
    char warnings[WARNINGS_BYTES] = "";
    const struct observer observer = {keep_warnings, .context = warnings};
    scene_write(&SCENE);

    struct alignment found = align_scene((struct run){{"geometry.axis_offset_px=0"}, .observer = &observer});
    assert_true(found.axis_offset_px.value == 0);
    assert_near(found.axis_tilt_deg.value, -1.5, PARTIAL_TOLERANCE);
    assert_int_equal(found.direction, DIRECTION_REVERSED);
    assert_non_null(strstr(warnings, "geometry.axis_offset_px is 0, but the projections suggest 3."));

    found = align_scene((struct run){{"geometry.direction=as-given"}, .observer = &observer});
    assert_int_equal(found.direction, DIRECTION_AS_GIVEN);
    assert_near(found.axis_offset_px.value, 3.4, FULL_TOLERANCE);
    assert_non_null(strstr(warnings, "geometry.direction = \"reversed\""));
}

static void a_given_offset_determines_an_otherwise_undecided_tilt(void **state)
{
    (void)state;
    scene_write(&(struct scene){&RAISED_SPHERE, .offset_px = 4.5, .tilt_deg = -3, .views = 90});
    assert_false(align_scene((struct run){0}).axis_tilt_deg.is_confident);
    const struct alignment found = align_scene((struct run){.settings = {"geometry.axis_offset_px=4.5"}});
    assert_near(found.axis_tilt_deg.value, -3, FULL_TOLERANCE);
}

static struct alignment choose_with_row_offset(struct scene scene)
{
    scene_write(&scene);
    return align_scene((struct run){{"geometry.row_offset_px=auto"}, .chooses = true});
}

static void the_row_offset_is_found_or_kept(void **state)
{
    (void)state;
    struct scene scene = {&PEBBLES,
                          96,
                          80,
                          .source_to_axis_mm = 80,
                          .offset_px = 2,
                          .tilt_deg = 2,
                          .row_offset_px = -14,
                          .is_reversed = true};
    struct alignment found = choose_with_row_offset(scene);
    assert_near(found.row_offset_px.value, -14, 1);
    assert_found(&scene, &found, FULL_TOLERANCE, 0);

    scene.row_offset_px = 0;
    found = choose_with_row_offset(scene);
    assert_true(found.row_offset_px.is_confident && found.row_offset_px.value == 0);

    /* Nothing in a rod rises or falls as it turns. */
    found = choose_with_row_offset((struct scene){&CENTRED_ROD, 96, 80, .row_offset_px = 9, .views = 60});
    assert_true(!found.row_offset_px.is_confident && found.row_offset_px.value == 0);
}

static void assert_same(const struct estimate *a, const struct estimate *b)
{
    assert_near(a->value, b->value, 0);
    assert_near(a->uncertainty, b->uncertainty, 0);
}

static void threads_and_memory_change_nothing(void **state)
{
    (void)state;
    /* Wide and noisy enough to take every pass and scale. */
    const struct scene scene = {&PEBBLES,       200, 90, .offset_px = -70.2, .tilt_deg = 2, .views = 120,
                                .photons = 1000};
    scene_write(&scene);
    const struct alignment first = align_scene((struct run){.threads = 1});
    assert_found(&scene, &first, PARTIAL_TOLERANCE, 0);
    const struct run runs[] = {{.threads = 7}, {.threads = 3, .memory_bytes = 1}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        const struct alignment other = align_scene(runs[i]);
        assert_same(&other.axis_offset_px, &first.axis_offset_px);
        assert_same(&other.axis_tilt_deg, &first.axis_tilt_deg);
        assert_true(other.is_direction_confident && other.direction == first.direction);
    }
}

static bool stop_when_counted_down(void *context)
{
    return atomic_fetch_sub((atomic_int *)context, 1) <= 0;
}

static void the_alignment_can_be_cancelled(void **state)
{
    (void)state;
    scene_write(&SCENE);
    /* Projections may be slow to read, so cancellation is checked before each. Otherwise there would be fewer
     * than 60 checks. */
    static const int CALLS[] = {0, 3, 60};
    for (int i = 0; i < COUNT_OF(CALLS); i++) {
        atomic_int calls_left = CALLS[i];
        const struct run run = {
            .observer = &(struct observer){.wants_stop = stop_when_counted_down, .context = &calls_left}};
        struct alignment found;
        struct error error;
        assert_error(try_aligning("config.json", &run, &found, &error), &error, ERROR_STOPPED, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(any_keys_may_be_given),
        scratch_test(a_wrong_key_is_kept_with_a_warning_and_biases_no_other),
        scratch_test(a_given_offset_determines_an_otherwise_undecided_tilt),
        scratch_test(the_row_offset_is_found_or_kept),
        scratch_test(threads_and_memory_change_nothing),
        scratch_test(the_alignment_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
