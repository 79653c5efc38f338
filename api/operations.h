/* What the library and the command do with a config. Each operation is defined in the file of its name. It
 * tells its session of notes and progress, and gives what the command prints with --json.
 *
 * `*result` must start as NULL, and stays so if memory is out. A refusal by a finding gives a result too. */
#ifndef FDK_API_OPERATIONS_H
#define FDK_API_OPERATIONS_H

#include "api/session.h"
#include "engine/array.h"
#include "run/cluster/cluster.h"
#include "run/resume/run.h"

/* What an operation gets beside its config. With all zeros, all data is in files. */
struct operands {
    struct job_supplies supplies;
    struct array_supplier outputs;
};

typedef bool (*operation)(const struct config *config, const struct operands *operands,
                          struct session *session, cJSON **result, struct error *error);

/* From files to files, with a journal. Every MPI rank must call it, and rank 0 gets the result. The lease may
 * be NULL. */
bool reconstruct_files(const struct config *config, struct cluster *cluster, struct resource_lease *lease,
                       struct session *session, cJSON **result, struct error *error);

/* From or into memory, which rules out resuming. */
bool reconstruct_arrays(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error);

bool operation_align(const struct config *config, const struct operands *operands, struct session *session,
                     cJSON **result, struct error *error);
bool operation_check(const struct config *config, const struct operands *operands, struct session *session,
                     cJSON **result, struct error *error);
bool operation_simulate(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error);
/* Fails, with a result, if a figure misses its limit. */
bool operation_validate(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error);
bool operation_read_scan(const struct config *config, const struct operands *operands,
                         struct session *session, cJSON **result, struct error *error);

/* The last step of operation_align(): tells the session of an alignment, and gives it as JSON. */
cJSON *alignment_tell(const struct geometry_config *geometry, const struct alignment *found,
                      struct session *session);

/* It needs no config. */
bool operation_read_volume(const char *path, const struct array_supplier *outputs, struct session *session,
                           cJSON **result, struct error *error);

#endif
