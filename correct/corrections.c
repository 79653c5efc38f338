#include "correct/corrections.h"

#include "correct/flux/air.h"
#include "correct/survey.h"

#include <float.h>
#include <string.h>

/* The corrections and the measurements that they build on, in the order in which they run. ROW(name) stands
 * for the `name_correction` that some file of this folder defines. Steps are applied in this order too. */
/* clang-format off */
#define CORRECTIONS(ROW)                                                                            \
    ROW(flat_field)        /* gains from the flat and dark fields */                                \
    ROW(first_survey)      /* statistics of a few projections */                                    \
    ROW(value_check)       /* refuses values of the wrong kind */                                   \
    ROW(shading)           /* the heel effect, in a scan without flat images */                     \
    ROW(air_level)         /* for projections.flats = "auto" */                                     \
    ROW(bad_pixels)                                                                                 \
    ROW(saturation)        /* refuses it if it reaches deep into the sample */                      \
    ROW(attenuation_limit) /* from here on, rows can be read as line integrals */                   \
    ROW(air_search)                                                                                 \
    ROW(auto_flux)                                                                                  \
    ROW(rings)                                                                                      \
    ROW(flux)                                                                                       \
    ROW(no_air)            /* refuses a sample that hides the air level */                          \
    ROW(zingers)                                                                                    \
    ROW(air_level_check)   /* warns of flat fields that do not suit the projections */              \
    ROW(second_survey)     /* whether the corrected projections are truncated */                    \
    ROW(beam_hardening)
/* clang-format on */

#define DECLARE(name) extern const struct correction name##_correction;
CORRECTIONS(DECLARE)
#define ADDRESS(name) &name##_correction,
static const struct correction *const corrections[] = {CORRECTIONS(ADDRESS)};
#define NAME(name) #name,
static const char *const names[] = {CORRECTIONS(NAME)};

_Static_assert(COUNT_OF(corrections) <= MOST_STEPS, "raise MOST_STEPS");

static bool is_on(const struct correction *correction, const struct config *config)
{
    return !correction->is_on || correction->is_on(config);
}

/* The corrections run one after another, so the greatest need counts. */
static struct correction_needs needs_of_all(const struct config *config, const struct scan *scan)
{
    struct correction_needs all = {0};
    for (int i = 0; i < COUNT_OF(corrections); i++) {
        if (!corrections[i]->needs || !is_on(corrections[i], config))
            continue;
        const struct correction_needs needs = corrections[i]->needs(config, scan);
        all = (struct correction_needs){size_max(all.table_bytes, needs.table_bytes),
                                        size_max(all.image_bytes, needs.image_bytes),
                                        all.reads_all_views || needs.reads_all_views};
    }
    return all;
}

static uint64_t gain_bytes(const struct scan *scan)
{
    return scan_pixels(scan) * sizeof(struct pixel_gain);
}

static uint64_t least_bytes_of(const struct config *config, const struct scan *scan, bool has_gains)
{
    const struct correction_needs needs = needs_of_all(config, scan);
    return needs.table_bytes + needs.image_bytes + (has_gains ? gain_bytes(scan) : 0);
}

void calibration_add_step(struct calibration *calibration, const char *name,
                          const struct correction *correction)
{
    const int halo_rows = correction->halo_rows ? correction->halo_rows(&calibration->settings) : 0;
    calibration->steps[calibration->step_count++] =
        (struct step){correction, int_min(halo_rows, calibration->row.rows), name};
}

struct calibration calibration_blank(const struct config *config, const struct scan *scan)
{
    const bool counts_photons =
        config->projections.values == VALUES_INTENSITY && strstr(scan->projections.stored_type, "int");
    struct calibration calibration = {
        .row = {.columns = scan->transform.columns,
                .rows = scan->transform.rows,
                .type = scan->type,
                .takes_logarithm = config->projections.values != VALUES_ATTENUATION,
                .uniform_gain = {0, 1},
                /* A count of zero stands for half a count, which keeps its logarithm finite. */
                .least_signal =
                    counts_photons ? 0.5F / (float)scan->transform.bin / (float)scan->transform.bin : 0,
                .attenuation_limit = FLT_MAX,
                .repair = {.fills_bad_pixels = config->corrections.bad_pixels, .fill_rows = 1}},
        .settings = config->corrections,
        .least_bytes = least_bytes_of(config, scan, scan->flats.count || scan->darks.count)};
    for (int i = 0; i < COUNT_OF(corrections); i++)
        if (corrections[i]->apply && is_on(corrections[i], config))
            calibration_add_step(&calibration, names[i], corrections[i]);
    return calibration;
}

bool calibration_measure(const struct config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error)
{
    *calibration = calibration_blank(config, scan);
    struct survey survey;
    struct air air = {0};
    const uint64_t image_bytes =
        size_less(memory_bytes, needs_of_all(config, scan).table_bytes + gain_bytes(scan));
    const struct calibration_context context = {config,   scan,        pool,    image_bytes,
                                                observer, calibration, &survey, &air};
    for (int i = 0; i < COUNT_OF(corrections); i++)
        if (corrections[i]->measure && is_on(corrections[i], config) &&
            !corrections[i]->measure(&context, error))
            return false;
    calibration->least_bytes = least_bytes_of(config, scan, calibration->gains);
    return true;
}

int calibration_views_needed(const struct config *config, const struct scan *scan)
{
    return needs_of_all(config, scan).reads_all_views ? scan->view_count
                                                      : spread_view(scan, SURVEY_VIEWS, SURVEY_VIEWS - 1) + 1;
}
