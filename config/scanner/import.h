/* What a scanner's own file says of a scan. Each vendor fills one `struct importer`. */
#ifndef FDK_CONFIG_SCANNER_IMPORT_H
#define FDK_CONFIG_SCANNER_IMPORT_H

#include "config/config.h"
#include "config/keys.h"
#include "config/scanner/words.h"
#include "core/observer.h"
#include "io/image/image.h"

enum { MOST_REMARKS = 16, MOST_OPEN_KEYS = 8 };

/* Images named PREFIX + number + ".tif". */
struct numbered_names {
    char prefix[256];
    int first_number, digits;
    bool may_lack_last; /* some versions count one file more than they write */
};

struct import {
    const struct importer *importer;
    char name[256]; /* the file's */
    char *folder;   /* absolute */
    char *stem;     /* the scan's name, by default the file's without its ending */

    /* As the file states them. Sizes are 0 where it is silent. */
    struct scanner scanner;
    int columns, rows;
    int view_count;
    int position_count; /* of the camera, side by side */
    int part_count;     /* of the stack that the scan belongs to */
    double step_deg;
    double air_level;
    struct stated_alignment stated; /* like `scanner`, it describes the images after flip_columns */
    bool flip_columns;              /* the images are stored as seen from behind the detector */
    bool seeks_row_offset;          /* the file gives none, or one whose sign is unproven */
    bool mentions_shifts;           /* of the views, which the file does not list itself */
    bool is_attenuation;            /* the images hold line integrals */
    double level_distances_mm[2];   /* to the axis and the detector, if rigid_place_axis() changed them */
    int crop[4];                    /* as projections.crop */
    struct polynomial beam_hardening;
    struct grid volume; /* the box that the operator chose, where its size is not 0 */

    /* One entry for each image. There may be one more than view_count, for the image that ends a scan. */
    int entry_count;
    double *angles_deg;
    double *shifts_px;  /* may be NULL */
    struct pose *poses; /* may be NULL; else they count, and `scanner` only describes them */

    /* Where the images are. With neither names nor a prefix, the folder's only fitting series is taken. */
    char image_folder[256]; /* relative; looked for in any case */
    struct text_list names;
    struct numbered_names numbered;
    struct raw_layout raw; /* where its size is not 0 */

    /* views_find() */
    struct text_list files;
    double user_pixel_mm[2]; /* 0 if the config has none */

    char obstacle[512]; /* why FDK cannot reconstruct this scan; empty if it can */
    struct open_key {
        const char *name;
        char cause[400];
    } open_keys[MOST_OPEN_KEYS]; /* see import_require_key() */
    struct remark {
        enum note_level level;
        char text[512];
    } remarks[MOST_REMARKS];
    int open_key_count, remark_count;
    char unused[400]; /* geometry fields that were not understood */
};

struct importer {
    const char *vendor;
    const char *const *endings; /* ends with NULL */
    bool (*recognises)(const char *text);

    /* Needs no images, and may cut `text` up. */
    bool (*read)(char *text, struct import *import, struct error *error);

    /* Optional: completes what hangs on the images. It sees the sizes that the file stated, and those of the
     * image take their place afterwards. Without it, the two must agree. */
    bool (*meet_image)(const struct image_page *first, struct import *import, struct error *error);

    /* Each of the vendor's reconstructions leaves another file of this kind in the scan's folder. */
    bool has_revisions;
};

extern const struct importer nikon_importer, skyscan_importer, phoenix_importer, rx_solutions_importer,
    rtk_importer, plastimatch_importer;

/* Whether the file is meant as a scanner's. Its ending decides, or its content if the ending is ".txt". */
bool import_is_scanner_file(const char *path);

/* Gives the file of the folder's only scan as a new string, or NULL if it has none. Several scans are
 * refused. */
bool import_find_in_folder(const char *folder, char **path, struct error *error);

/* Goes by the content. Free the import whether or not this succeeds. */
bool import_read(const char *path, struct import *import, struct error *error);
void import_free(struct import *import);

/* Hands the remarks over, and warns of the keys that are still open. */
void import_tell(const struct import *import, const struct observer *observer);

/* For the importers. */

void import_remark(struct import *import, enum note_level level, const char *format, ...) PRINTF_LIKE(3);
void import_report_unused(struct import *import, const char *key, const char *value);

/* Keeps the first obstacle. */
void import_obstruct(struct import *import, const char *format, ...) PRINTF_LIKE(2);

/* For a field that changes the result but cannot be applied, where the config's key `name` can stand in for
 * it. A config without that key is refused with the cause, which should end in what to write. */
void import_require_key(struct import *import, const char *name, const char *format, ...) PRINTF_LIKE(3);

/* Turns the refusal of a file beside the scanner's into an obstacle, so that the scan can still be described.
 * The views go back to even steps. Any other error stays one. */
bool import_obstruct_with(struct import *import, double start_deg, struct error *error);

/* Refuses an image of another size than the file states, unless the user gave the pitch to go with it. */
bool import_check_size(struct import *import, const struct image_page *image, struct error *error);

/* Makes room for the angles, and for poses if `with_poses`. Any that were there before are dropped. */
bool import_reserve(struct import *import, int entry_count, bool with_poses, struct error *error);

/* Lists the angles of view_count + 1 images, `step_deg` apart. */
bool import_step_angles(struct import *import, double start_deg, struct error *error);

/* Takes the angles and the mean step from the poses' sources, and sees whether they form a helix. */
void import_follow_sources(struct import *import);

/* Gives the path of the file beside the scanner's that is called STEM + `ending`, in whatever case, as a new
 * string. It is NULL if there is none. */
bool import_find_sibling(const struct import *import, const char *stem, const char *ending, char **path,
                         struct error *error);

static inline bool is_count(double number)
{
    return number >= 0 && number <= MOST_VIEWS && number == floor(number);
}

/* From a frame whose y runs up the axis, and whose z points at the source at angle 0. */
static inline struct vector vector_from_y_up(struct vector vector)
{
    return (struct vector){vector.x, -vector.z, vector.y};
}

#endif
