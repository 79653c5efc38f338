/* Whether the brightest pixels have run into the end of the detector's range. */
#include "correct/survey_steps.h"

#include "core/statistics.h"

#include <math.h>

static const float NOISY_SHARE = 1e-3F;

void blocks_find_top(struct blocks *blocks, int view, const void *samples)
{
    float top = 0;
    size_t count = 0;
    for (size_t i = 0; i < scan_pixels(blocks->scan); i++) {
        const float sample = sample_at(samples, blocks->scan->type, i);
        count = sample > top ? 1 : count + (sample == top);
        top = sample > top ? sample : top;
    }
    blocks->tops[view] = top;
    blocks->top_counts[view] = count;

    enum { PROBES = 2048 };
    float differences[PROBES];
    const size_t pixels = scan_pixels(blocks->scan);
    size_t found = 0;
    for (size_t first = 0; first + 5 <= pixels && found < PROBES; first += pixels / PROBES + 5) {
        float run[5];
        bool is_clear = true;
        for (size_t i = 0; i < 5; i++)
            is_clear &= (run[i] = sample_at(samples, blocks->scan->type, first + i)) < top && run[i] > 0;
        if (is_clear)
            differences[found++] = run[0] + run[4] - 4 * (run[1] + run[3]) + 6 * run[2];
    }
    for (size_t i = 0; i < found; i++)
        differences[i] = fabsf(differences[i]);
    /* The lower quartile, since a sample without noise may be rough in many places, but not in nearly all. */
    blocks->noises[view] = statistics_select(differences, found, 0.25) / (0.3186F * sqrtf(70));
}

/* A top that many pixels share is saturation if the others are noisy, or if it is where a detector's range
 * ends. Otherwise it is the air of a simulation. */
void blocks_find_saturation(const struct blocks *blocks, struct survey *survey)
{
    for (int view = 0; view < blocks->view_count; view++) {
        const float top = blocks->tops[view];
        int exponent = 0;
        const bool is_noisy = blocks->noises[view] > fmaxf(1, NOISY_SHARE * top);
        if (!is_noisy && (top < UINT8_MAX || frexpf(top + 1, &exponent) != 0.5F))
            continue;
        survey->is_noisy |= is_noisy;
        survey->saturated_level = fmax(survey->saturated_level, top);
        survey->saturated_share +=
            (double)blocks->top_counts[view] / (double)scan_pixels(blocks->scan) / blocks->view_count;
    }
}
