/* A fuzz target is one parser, the files that it reads, and valid seed inputs. An input holds those files in
 * order, separated by PART_MARK; a file whose part is empty is absent. */
#ifndef FDK_TESTS_FUZZ_TARGET_H
#define FDK_TESTS_FUZZ_TARGET_H

#include "tests/support/support.h"

#define PART_MARK "\n--next file--\n"

#define PLAIN_CONFIG                                                                                         \
    "{\"projections\": {\"files\": \"raw/p_*.tif\"}, \"output\": {\"path\": \"v.tif\"}, \"geometry\": "      \
    "{\"source_to_axis_mm\": 200, \"source_to_detector_mm\": 400, \"pixel_mm\": 0.1, "                       \
    "\"angles_deg\": {\"range\": 360}}}"

enum { MOST_PARTS = 4 };

struct seeds;

struct fuzz_target {
    const char *name;
    const char *files[MOST_PARTS];

    /* Writes files that `parse` accepts, and calls seeds_keep() after each seed. Any other files that it
     * writes stay for all inputs. */
    void (*write_seeds)(struct seeds *seeds);

    /* Does what the program would do with the files, and fails the test if an invariant is violated. */
    bool (*parse)(const struct fuzz_target *target, struct error *error);

    bool may_name_files; /* inputs that could name a path outside the scratch folder are skipped */
};

/* Each list ends with a target that has no name. */
extern const struct fuzz_target config_targets[], scanner_targets[], image_targets[], volume_targets[],
    state_targets[];

/* NULL past the last. */
const struct fuzz_target *target_at(int index);

/* Writes the seeds in the working folder, and saves them in `folder` as seed-0, seed-1, ... Returns their
 * count. */
int target_write_seeds(const struct fuzz_target *target, const char *folder);

/* Makes one input of the target's files, and removes them. */
void seeds_keep(struct seeds *seeds);

/* The same, after writing `text` as the target's first file. */
void seeds_keep_text(struct seeds *seeds, const char *text);

/* Parses an input in the folder in which the seeds were written. Fails the test on any error but a refusal
 * with a message. */
bool target_try(const struct fuzz_target *target, const void *input, size_t bytes, struct error *error);

/* A new array with a zero after its last byte, or NULL if there is no such file. */
char *read_whole(const char *path, size_t *bytes);

/* Opens a volume, and reads its first and last slices if they are small. */
bool parse_volume(const char *path, struct error *error);

/* Writes a small volume with the program's own writer. `variant` picks its type, unit and compression. */
enum { VOLUME_VARIANTS = 4 };
void write_volume(const char *path, int variant);

#endif
