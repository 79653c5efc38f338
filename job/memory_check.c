#include "job/memory_check.h"

#include "correct/calibrated_source.h"
#include "correct/corrections.h"
#include "job/problem.h"
#include "os/memory.h"

/* With any of these, the volume's size and the rows of a slice are yet to be found. */
static bool awaits_alignment(const struct geometry_config *geometry)
{
    return geometry_seeks_alignment(geometry) || geometry->shift_origin == ORIGIN_AUTO;
}

static bool check_workload(struct job *job, const struct workload *workload, struct error *error)
{
    enum { AMPLE_BYTES_PER_PIXEL = 64 };
    const struct parameters *parameters = workload->parameters;
    const uint64_t cap = (uint64_t)job->config.compute.host_memory_mb * MIB;
    const uint64_t source_bytes = budget_source_bytes(workload->source);
    const uint64_t calibrating_bytes = source_bytes + workload->preparation_bytes;
    /* The devices open while the scan is calibrated, and an ample cap is no reason to wait for them. */
    if (cap > calibrating_bytes + AMPLE_BYTES_PER_PIXEL *
                                      size_max(scan_pixels(&job->scan), grid_slice_voxels(&parameters->grid)))
        return true;
    if (!device_set_finish(&job->resources.devices, job->observer, error))
        return false;
    const struct memory_use least = budget_least_memory(workload, &job->resources);
    const uint64_t slice_bytes = job->config.volume.grid.size[0] ? parameters_slice_bytes(parameters) : 0;
    const uint64_t certain_bytes = awaits_alignment(&job->config.geometry)
                                       ? size_max(calibrating_bytes, source_bytes + slice_bytes)
                                       : least.host_bytes;
    return certain_bytes <= cap || budget_check_caps(&job->resources, &least, error);
}

/* Plans the problem that a blank calibration gives. Measuring can only add to its needs. */
static bool check_calibration(struct job *job, const struct calibration *blank, struct error *error)
{
    const struct observer silent = observer_silenced(job->observer);
    struct problem problem;
    struct parameters parameters = {0};
    struct footprint footprint;
    bool ok = problem_from_config(&job->config, &job->scan, blank, &job->resources.devices, &silent, &problem,
                                  error) &&
              problem.method->prepare(&problem, &silent, &parameters, &footprint, error);
    if (ok) {
        struct calibrated_source views;
        calibrated_source_init(&job->scan, blank, &views);
        struct config resolved = job->config;
        resolved.volume = problem.volume;
        const struct workload workload = {&parameters, &footprint, &views.source, job_output_cost(&resolved),
                                          .preparation_bytes = job_preparation_bytes(&job->scan, blank)};
        ok = check_workload(job, &workload, error);
    } else {
        /* A geometry that is refused as it stands may do once it is aligned. */
        ok = error->kind == ERROR_REFUSED;
    }
    parameters_free(&parameters);
    problem_free(&problem);
    return ok;
}

bool job_check_memory_early(struct job *job, struct error *error)
{
    if (!job->config.compute.host_memory_mb)
        return true;
    struct calibration blank = calibration_blank(&job->config, &job->scan);
    /* The gains are never touched, so they take no memory yet. */
    const bool has_gains = job->scan.flats.count || job->scan.darks.count;
    struct pages gains =
        has_gains ? pages_allocate(scan_pixels(&job->scan) * sizeof *blank.gains) : (struct pages){0};
    blank.gains = (struct pixel_gain *)gains.memory;
    const bool ok = (!has_gains || blank.gains || OUT_OF_MEMORY(error, "the detector's gains")) &&
                    check_calibration(job, &blank, error);
    pages_free(&gains);
    return ok;
}
