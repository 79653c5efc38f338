/* libfdkrecon: cone-beam CT reconstruction, from files or arrays into files or arrays; and the forward
 * projector with its adjoint.
 *
 * EXPERIMENTAL: until the version reaches 1.0, any minor version may change this header.
 *
 * A reconstruction is described by a job: a config in JSON, as the fdkrecon command reads it, and optionally
 * arrays that stand in for its files.
 *
 *     fdk_job *job = fdk_job_create();
 *     fdk_job_set_config_text(job, "{\"geometry\": {...}, \"volume\": {...}}", NULL);
 *     fdk_job_set_array(job, FDK_PROJECTIONS, &projections);
 *     fdk_job_set_array(job, FDK_VOLUME, &volume);
 *     if (fdk_reconstruct(NULL, job) != FDK_OK)
 *         fprintf(stderr, "%s\n", fdk_job_error(job));
 *     fdk_job_destroy(job);
 *
 * The library never prints, exits or installs a signal handler. It does not depend on the locale, and leaves
 * the calling thread's locale and current CUDA device as they were. Different jobs may be used by different
 * threads at once; one job by one thread at a time, except where noted. */
#ifndef FDKRECON_H
#define FDKRECON_H

#include <stdint.h>

#ifdef __GNUC__
#define FDK_EXPORT __attribute__((visibility("default")))
#else
#define FDK_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.2.0". */
FDK_EXPORT const char *fdk_version(void);

/* The bytes of main memory that this process may still take, by the machine and its cgroup. */
FDK_EXPORT uint64_t fdk_available_memory(void);

/* The first three are the command's exit statuses. */
typedef enum fdk_status {
    FDK_OK = 0,
    FDK_FAILED = 1,    /* something broke on the way: a device, a disk, memory */
    FDK_REFUSED = 2,   /* the config, the input or the call is wrong */
    FDK_CANCELLED = 3, /* the caller asked for it */
} fdk_status;

/* ---- Arrays ---- */

typedef enum fdk_type {
    FDK_FLOAT32,
    FDK_UINT8,
    FDK_UINT16,
    FDK_INT16,
    /* These are for inputs only, and are read as float32. */
    FDK_INT8,
    FDK_INT32,
    FDK_UINT32,
    FDK_INT64,
    FDK_UINT64,
    FDK_FLOAT16,
    FDK_FLOAT64,
} fdk_type;

enum { FDK_HOST = -1 };

/* A three-dimensional array in the caller's memory. Images are indexed (image, row, column), as seen from the
 * source with row 0 at the top. A volume is indexed (z, y, x).
 *
 * On the host, strides may be anything, negative too. On a GPU, the elements of a row must be adjacent and
 * the rows of an image must follow each other in memory without overlapping. */
typedef struct fdk_array {
    void *data; /* element (0, 0, 0) */
    fdk_type type;
    int device; /* FDK_HOST, or the CUDA ordinal of the GPU that holds it */
    /* On a GPU: a cudaStream_t, or NULL for the legacy default stream. The library accesses the array only
     * after the work that is queued there, and has finished with it when the call returns. */
    void *stream;
    int64_t shape[3];
    int64_t stride_bytes[3];
    int is_byte_swapped; /* for an input: not 0 if its bytes are not in this machine's order */
} fdk_array;

/* Describes a packed array on the host, whose last index runs fastest. */
FDK_EXPORT fdk_array fdk_host_array(void *data, fdk_type type, int64_t images, int64_t rows, int64_t columns);

/* ---- Jobs ---- */

typedef struct fdk_job fdk_job;

/* Returns NULL if memory is out. The functions that set a job up take that NULL too, and copy their
 * arguments, though not an array's elements. They cannot fail: whatever is wrong is reported by
 * the call that runs the job. */
FDK_EXPORT fdk_job *fdk_job_create(void);
FDK_EXPORT void fdk_job_destroy(fdk_job *job);

/* The config is a file, as the command takes it: a JSON config, a scanner file or its folder. */
FDK_EXPORT void fdk_job_set_config_file(fdk_job *job, const char *path);

/* The config is JSON text in UTF-8. Its relative paths start at `folder`, or at the working folder if that is
 * NULL. */
FDK_EXPORT void fdk_job_set_config_text(fdk_job *job, const char *json, const char *folder);

/* Overrides one key, as the command's --set does: "filter.window=hann". Later settings win. */
FDK_EXPORT void fdk_job_add_setting(fdk_job *job, const char *setting);

typedef enum fdk_role {
    FDK_PROJECTIONS, /* in place of projections.files */
    FDK_FLATS,       /* in place of projections.flats */
    FDK_DARKS,       /* in place of projections.darks */
    /* Receives the volume. It must have the volume's shape, and the type of output.type. It may overlap
     * neither itself nor an input array. Files are then written only if the config has an output.path. */
    FDK_VOLUME,
} fdk_role;

/* NULL takes the array away again. Input arrays are never changed. */
FDK_EXPORT void fdk_job_set_array(fdk_job *job, fdk_role role, const fdk_array *array);

enum fdk_option {
    /* As the command's options of these names. Resuming and watching need all data in files. */
    FDK_OVERWRITE = 1 << 0,
    FDK_RESUME = 1 << 1,
    FDK_WATCH = 1 << 2,
    FDK_VERBOSE = 1 << 3,
    /* Under mpirun or srun, the processes share the job as MPI ranks. Each must call fdk_reconstruct(), with
     * all data in files, and only rank 0 gets messages and a result. The job starts MPI and ends it when it
     * is destroyed, so a process can have only one such job, and must not use MPI itself. MPI may print,
     * install signal handlers, and end the process if a rank is lost. */
    FDK_MPI_RANKS = 1 << 4,
    /* If the config has a compute.host_memory_mb, malloc() is told to return large freed blocks to the
     * system. That holds for the whole process from then on. Without it, freed blocks may stay resident
     * beyond the limit. */
    FDK_TUNE_MALLOC = 1 << 5,
    /* For fdk_projector_create(): fdk_adjoint() is the transpose of fdk_forward() to rounding, as gradient
     * checks and long runs of conjugate gradients need. Both are then slower. */
    FDK_EXACT_ADJOINT = 1 << 6,
    FDK_GROUND_TRUTH = 1 << 7,   /* see fdk_simulate() */
    FDK_LINE_INTEGRALS = 1 << 8, /* see fdk_read_scan() */
};

/* Any of enum fdk_option, joined with |. */
FDK_EXPORT void fdk_job_set_options(fdk_job *job, unsigned options);

typedef enum fdk_message_kind {
    FDK_MESSAGE_DETAIL,  /* why a choice was made; only with FDK_VERBOSE */
    FDK_MESSAGE_NOTE,    /* something was assumed or measured, such as the centre of rotation */
    FDK_MESSAGE_WARNING, /* the volume may not be what is wanted */
    FDK_MESSAGE_STATUS,  /* a line of the run's summary */
} fdk_message_kind;

/* Any of these may be NULL. A job's callbacks are called one at a time, in the "C" locale, and must not call
 * the library for the same job or its context. All but allocate() may be called from the library's own
 * threads. The job waits while one runs. */
typedef struct fdk_callbacks {
    void *user;
    void (*message)(void *user, fdk_message_kind kind, const char *text);
    /* A stage, such as "reconstructing", goes from 0 towards 1. Its end is a call with a NULL stage. */
    void (*progress)(void *user, const char *stage, double fraction_done);
    /* Is asked many times a second. Once it has returned other than 0, the reconstruction ends soon. */
    int (*should_cancel)(void *user);
    /* Provides the memory for a result, unless that is a volume and the job has an FDK_VOLUME. It gets a
     * packed host array of the right shape and type without data. It sets `data`, and may change the device,
     * the stream and the strides. Leaving `data` NULL fails the job. The memory stays the caller's. */
    void (*allocate)(void *user, fdk_role role, fdk_array *array);
} fdk_callbacks;

FDK_EXPORT void fdk_job_set_callbacks(fdk_job *job, const fdk_callbacks *callbacks);

/* These two do the work of should_cancel() and progress() for a caller that must not be called back often,
 * such as an interpreter with a global lock. Any thread may call them, also while the job runs. */

/* While it is set, each call of the job ends soon, with FDK_CANCELLED. */
FDK_EXPORT void fdk_job_set_cancelled(fdk_job *job, int is_cancelled);
/* Returns the stage, whose text is never freed, or NULL between stages. */
FDK_EXPORT const char *fdk_job_progress(const fdk_job *job, double *fraction_done);

/* ---- Reconstructing ---- */

/* Keeps threads and GPU memory from one job to the next. Threads may share a context; their jobs
 * then take turns at the devices. Jobs of different contexts run independently. */
typedef struct fdk_context fdk_context;

/* Returns NULL if memory is out. */
FDK_EXPORT fdk_context *fdk_context_create(void);
/* No job may be running in it. Takes NULL. */
FDK_EXPORT void fdk_context_destroy(fdk_context *context);

/* Runs the job to its end. With a NULL context, all that the job needs is acquired and released within the
 * call. The job may then be changed and run again. After a failure, the contents of a volume's array are
 * undefined. */
FDK_EXPORT fdk_status fdk_reconstruct(fdk_context *context, fdk_job *job);

/* ---- The other commands ---- */

/* As the commands of these names. fdk_job_result() has what they print with --json. Aligning and checking
 * take input arrays as a reconstruction does. */
FDK_EXPORT fdk_status fdk_align(fdk_job *job);
FDK_EXPORT fdk_status fdk_check(fdk_job *job);
/* Returns FDK_FAILED, with a result, if a figure misses its limit. The job must have no arrays, and no
 * allocate(). */
FDK_EXPORT fdk_status fdk_validate(fdk_job *job);
/* With allocate(), the projections also go into memory, and the config need not name their files. With
 * FDK_GROUND_TRUTH, so does the true volume. */
FDK_EXPORT fdk_status fdk_simulate(fdk_job *job);

/* ---- Reading files ---- */

/* Reads the config's projections, flat fields and dark fields, as they are stored, into memory from
 * allocate(). The scan is aligned and checked as for a reconstruction, but no finding refuses it. The
 * result's `settings` is a config that reconstructs the same volume from those arrays.
 *
 * With FDK_LINE_INTEGRALS there are only projections: turned, cropped, binned and corrected, as the ramp
 * filter would get them. The `settings` then have a pose for each. */
FDK_EXPORT fdk_status fdk_read_scan(fdk_job *job);

/* Reads a volume of any format as float32, in its unit, into the job's FDK_VOLUME or memory from allocate().
 * The job needs no config. The result has the `volume` as a config's section, and the `unit`. */
FDK_EXPORT fdk_status fdk_read_volume(fdk_job *job, const char *path);

/* ---- Outcomes ---- */

/* These describe the job's last call. Their texts last until the next one, or until the job is
 * destroyed. */

/* The cause of a failure, or "". */
FDK_EXPORT const char *fdk_job_error(const fdk_job *job);
/* What the command prints with --json: the geometry and the volume as they were used, findings, warnings, and
 * times. After a refusal by a finding, it has the error and the findings. NULL after any other failure. */
FDK_EXPORT const char *fdk_job_result(const fdk_job *job);
/* This process's MPI rank; 0 if it has not joined any others. */
FDK_EXPORT int fdk_job_rank(const fdk_job *job);

/* ---- Projecting ---- */

/* The linear map from a volume to its line integrals, and its adjoint, for any poses. It keeps its threads
 * and GPU memory from one call to the next. */
typedef struct fdk_projector fdk_projector;

/* Uses the `geometry`, `volume` and `compute` of the job's config, which names no files of projections. The
 * job must outlive the projector: each call of the projector counts as a call of the job, uses its callbacks,
 * and leaves its error there. After this call, fdk_job_result() has the `volume` as it is used. */
FDK_EXPORT fdk_status fdk_projector_create(fdk_job *job, int64_t projections, int64_t rows, int64_t columns,
                                           fdk_projector **result);
/* Takes NULL. */
FDK_EXPORT void fdk_projector_destroy(fdk_projector *projector);

/* Describes a packed float32 volume of the projector's size on the host, without data. */
FDK_EXPORT fdk_array fdk_projector_volume(const fdk_projector *projector);

/* Each overwrites its second array, which must be float32 and must not overlap the first. The first may have
 * any type, and is not changed. Either may be on the host or on a GPU. After a failure the second array's
 * contents are undefined, and the projector can still be used. */

/* From attenuation in 1/mm to line integrals. */
FDK_EXPORT fdk_status fdk_forward(fdk_projector *projector, const fdk_array *volume,
                                  const fdk_array *projections);
/* Unfiltered backprojection: nearly the transpose, or with FDK_EXACT_ADJOINT the transpose itself. */
FDK_EXPORT fdk_status fdk_adjoint(fdk_projector *projector, const fdk_array *projections,
                                  const fdk_array *volume);
/* Filtered backprojection of line integrals, with the config's `filter` and `volume.mask`. The poses must
 * form a circular scan. It is linear: nothing is aligned, checked or corrected, and truncated rows are not
 * extended. */
FDK_EXPORT fdk_status fdk_fbp(fdk_projector *projector, const fdk_array *projections,
                              const fdk_array *volume);
/* The transpose of that, for gradients. It runs on the CPU, and copies the volume into the host's memory. */
FDK_EXPORT fdk_status fdk_fbp_adjoint(fdk_projector *projector, const fdk_array *volume,
                                      const fdk_array *projections);

#ifdef __cplusplus
}
#endif

#endif
