/* A whole reconstruction, with all that goes with it: the summary, the saved config, the report and the JSON
 * result. `*result` must start as NULL. A refusal by a finding gives a result too. */
#ifndef FDK_API_RECONSTRUCT_H
#define FDK_API_RECONSTRUCT_H

#include "api/session.h"
#include "run/cluster/cluster.h"
#include "run/resume/run.h"

/* From files to files, with a journal. Every MPI rank must call it; rank 0 gets the result, which stays NULL
 * if memory is out. The lease may be NULL. */
bool reconstruct_files(const struct config *config, struct cluster *cluster, struct resource_lease *lease,
                       struct session *session, cJSON **result, struct error *error);

/* Supplies the array for a volume, once its size and type are known. */
struct volume_supplier {
    bool (*supply)(void *context, const struct grid *grid, enum voxel_type type, struct strided_array *array,
                   struct error *error);
    void *context;
};

/* From or into memory, which rules out resuming. Without a supplier's function the volume goes only to
 * output.path. */
bool reconstruct_arrays(const struct config *config, struct job_supplies supplies,
                        struct volume_supplier supplier, struct session *session, cJSON **result,
                        struct error *error);

#endif
