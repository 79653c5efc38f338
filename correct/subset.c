#include "correct/subset.h"

#include <stdlib.h>

bool scan_subset_create(const struct scan *scan, const struct calibration *calibration,
                        struct scan_subset *subset, struct error *error)
{
    const size_t count = (size_t)scan->view_count;
    *subset = (struct scan_subset){*scan, *calibration, calloc(count, sizeof *subset->views)};
    subset->scan.view_count = 0;
    subset->scan.images = calloc(count, sizeof *subset->scan.images);
    subset->calibration.flux = calloc(count, sizeof *subset->calibration.flux);
    return (subset->views && subset->scan.images && subset->calibration.flux) ||
           OUT_OF_MEMORY(error, "a list of projections");
}

void scan_subset_add(struct scan_subset *subset, const struct scan *scan,
                     const struct calibration *calibration, int view)
{
    const int place = subset->scan.view_count++;
    subset->views[place] = view;
    subset->scan.images[place] = scan_image_of(scan, view);
    subset->calibration.flux[place] = calibration_flux(calibration, view);
}

void scan_subset_free(struct scan_subset *subset)
{
    free(subset->views);
    free(subset->scan.images);
    free(subset->calibration.flux);
}
