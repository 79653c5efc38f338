#include "job/check.h"

bool job_check_fit(struct job *job, struct error *error)
{
    struct fit_scan checked = {{job->resources.pool, job->observer, budget_host_bytes(&job->resources)},
                               &job->config,
                               &job->scan,
                               .calibration = &job->calibration};
    fit_free(&job->fit);
    const bool ok = fit_open(&checked, &job->fit, error);
    const struct residual *residual = &job->fit.residual;
    if (ok && checked.reprojected)
        observer_note(job->observer, NOTE_DETAIL,
                      "a coarse volume leaves %.3g of the line integrals unexplained, %.3g of their slopes, "
                      "and %.3g of the slopes' changes",
                      residual->plain, residual->slopes, residual->moving);
    fit_close(&checked);
    return ok;
}
