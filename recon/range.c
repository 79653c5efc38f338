#include "recon/range.h"

#include "recon/pipeline.h"

#include <stdio.h>
#include <stdlib.h>

/* Coarse voxels still sample the sharp filtered views, so they meet the noise's extremes too. */
enum { LONGEST_COARSE_SIDE = 192, SHORTEST_HALVED_SIDE = 64, ENOUGH_VIEWS = 360 };

static const double MARGIN_SHARE = 0.25;

struct extent {
    const struct recipe *recipe;
    pthread_mutex_t lock;
    float least, most;
};

static bool widen_extent(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)error;
    struct extent *extent = context;
    const struct mask *mask = &extent->recipe->mask;
    const int *size = extent->recipe->grid.size;
    const struct span inside = span_overlap(slices, mask->slices);
    float least = INFINITY, most = -INFINITY;
    for (int z = inside.first; z < span_end(inside); z++)
        for (int y = 0; y < size[1]; y++) {
            const float *line = (const float *)voxels + ((size_t)(z - slices.first) * size[1] + y) * size[0];
            for (int x = mask->lines[y].first; x < span_end(mask->lines[y]); x++) {
                least = line[x] < least ? line[x] : least;
                most = line[x] > most ? line[x] : most;
            }
        }
    pthread_mutex_lock(&extent->lock);
    extent->least = fminf(extent->least, least);
    extent->most = fmaxf(extent->most, most);
    pthread_mutex_unlock(&extent->lock);
    return true;
}

static void coarsen_grid(struct grid *grid)
{
    for (int axis = 0; axis < 3; axis++) {
        const int size = grid->size[axis];
        grid->size[axis] = size < SHORTEST_HALVED_SIDE ? size : int_min(size / 2, LONGEST_COARSE_SIDE);
        grid->voxel_mm[axis] *= (double)size / grid->size[axis];
    }
}

/* `flux` has room for each view. */
static void thin_views(struct job *job, float *flux)
{
    const int stride = int_max(job->scan.view_count / ENOUGH_VIEWS, 1);
    job->scan.every *= stride;
    job->scan.view_count = divide_up(job->scan.view_count, stride);
    for (int view = 0; view < job->scan.view_count; view++)
        flux[view] = calibration_flux(&job->calibration, view * stride);
    job->calibration.flux = flux;
}

/* Leaves the job's config and scan as they were, but not its recipe and plan. */
static bool measure_extent(struct job *job, struct extent *extent, struct error *error)
{
    const struct config config = job->config;
    const struct scan scan = job->scan;
    float *flux = job->calibration.flux,
          *thinned_flux = calloc((size_t)scan.view_count, sizeof *thinned_flux);
    if (!thinned_flux)
        return OUT_OF_MEMORY(error, "the coarse pass");
    coarsen_grid(&job->config.volume.grid);
    thin_views(job, thinned_flux);
    job->config.output.encoding = (struct encoding){0};
    bool ok = job_formulate(job, error);
    if (!ok && error->kind == ERROR_REFUSED) {
        /* What little of the volume or the orbit there was has been thinned away. */
        job->config.volume = config.volume;
        job->scan = scan;
        job->calibration.flux = flux;
        ok = job_formulate(job, error);
    }
    struct run_report report;
    ok = ok && job_plan(job, error) &&
         pipeline_run(job, &(struct slice_sink){widen_extent, extent}, &report, error);
    job->config = config;
    job->scan = scan;
    job->calibration.flux = flux;
    free(thinned_flux);
    return ok;
}

/* To a thousandth of the span or finer, so that the range is short to write down. */
static double tidy(double value, double span)
{
    const int decimals = 3 - (int)floor(log10(span));
    char text[128];
    snprintf(text, sizeof text, "%.0fe%d", value * pow(10, decimals) + 0.0, -decimals);
    return strtod(text, NULL);
}

bool job_resolve_range(struct job *job, struct error *error)
{
    struct encoding *encoding = &job->config.output.encoding;
    const struct observer *observer = job->observer;
    const struct encoding settled = encoding_settled(*encoding);
    const bool is_given = encoding->range[0] < encoding->range[1];
    if (is_given && encoding->type == VOXEL_FLOAT32)
        observer_note(observer, NOTE_NOTICE, "output.range has no effect, since output.type is \"float32\"");
    if (is_given && (settled.range[0] != encoding->range[0] || settled.range[1] != encoding->range[1]))
        observer_note(observer, NOTE_NOTICE,
                      "output.range has no effect, since int16 holds whole Hounsfield units");
    job->recipe.encoding = *encoding = settled;
    if (is_given || !encoding_is_scaled(encoding))
        return true;

    /* All that could be said of the job has been, or will be by the real run. */
    const struct observer silent = observer_silenced(observer);
    struct extent extent = {&job->recipe, PTHREAD_MUTEX_INITIALIZER, INFINITY, -INFINITY};
    job->observer = &silent;
    bool ok = measure_extent(job, &extent, error);
    if (ok) {
        const double least = encoding_value_of_attenuation(encoding, extent.least),
                     most = encoding_value_of_attenuation(encoding, extent.most);
        /* A blank volume, or a single voxel, has no span of its own. */
        const double span = most > least ? most - least : least != 0 ? fabs(least) : 1;
        encoding->range[0] = tidy(least - MARGIN_SHARE * span, span);
        encoding->range[1] = tidy(most + MARGIN_SHARE * span, span);
        observer_note(observer, NOTE_NOTICE, "found output.range = [%g, %g], in %s", encoding->range[0],
                      encoding->range[1], encoding_unit(encoding));
        ok = job_formulate(job, error) && job_plan(job, error);
    }
    job->observer = observer;
    return ok;
}
