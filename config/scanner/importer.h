/* The interface of an importer, which reads one vendor's scanner files into a `struct import`.
 *
 * To add one, write vendors/NAME.c, define `const struct importer NAME_importer` in it, and add ROW(NAME) to
 * the table in import.c. An importer only states what its file says. Finding the images, applying the user's
 * keys, and the commands `info`, `init` and `batch` are common to all. parse/ has readers for INI, XML and
 * tables. */
#ifndef FDK_CONFIG_SCANNER_IMPORTER_H
#define FDK_CONFIG_SCANNER_IMPORTER_H

#include "config/keys.h"
#include "config/scanner/parse/tokens.h"
#include "config/types.h"
#include "core/observer.h"
#include "io/image/image.h"

enum { MOST_NOTES = 16, MOST_REQUIRED_KEYS = 8 };

/* Images named PREFIX + number + ".tif". */
struct numbered_names {
    char prefix[256];
    int first_number, digits;
    bool may_lack_last; /* some versions of the scanner's software count one file more than they write */
};

/* What a scanner file says about a scan. */
struct import {
    /* import_read() sets these before it calls the importer. */
    const struct importer *importer;
    char name[256]; /* the scanner file's, without its folder */
    char *folder;   /* absolute */
    char *stem;     /* the scan's name; by default the file's, without its ending */

    /* As the file states them. A size that it does not state is 0. */
    struct scanner scanner;
    int columns, rows;
    int view_count;
    int position_count; /* detector positions side by side, for a wide scan */
    int part_count;     /* scans above each other, for a tall sample; this scan is one of them */
    double step_deg;
    double air_level;               /* the pixel value of the unattenuated beam */
    struct stated_alignment stated; /* like `scanner`, it describes the images after flip_columns */
    bool flip_columns;              /* the images are stored as seen from behind the detector */
    bool seeks_row_offset; /* use "auto": the file gives no row offset, or one whose sign is unconfirmed */
    bool mentions_shifts;  /* the file says that the projections are shifted, but does not list how far */
    bool is_attenuation;   /* the images hold line integrals */
    double
        exact_distances_mm[2]; /* source to axis and to detector, if rigid_place_axis() has corrected them */
    int crop[4];               /* as projections.crop */
    struct polynomial beam_hardening;
    struct grid volume; /* the box that the operator chose to reconstruct; its size is 0 if there is none */

    /* One entry for each image. There may be one more than view_count, for an image that closes the turn. */
    int entry_count;
    double *angles_deg;
    double *shifts_px; /* may be NULL */
    struct pose
        *poses; /* may be NULL; if not, they define the geometry, and `scanner` only summarises them */

    /* Where the images are. With neither `names` nor a prefix, the one series in the folder that has the
     * right number of images is taken. A name may be that of a file with many pages. */
    char image_folder[256]; /* relative to `folder`; upper and lower case do not matter */
    struct text_list names;
    struct numbered_names numbered;
    struct raw_layout raw; /* for images without a header; its size is 0 otherwise */

    /* Set while the images are looked for. */
    struct text_list files;
    double user_pixel_mm[2]; /* geometry.pixel_mm; 0 if the config does not give it */

    /* For the user. Write these through the functions below. */
    char refusal[512]; /* why this scan cannot be reconstructed; empty if it can */
    struct required_key {
        const char *name;
        char cause[400];
    } required_keys[MOST_REQUIRED_KEYS];
    struct import_note {
        enum note_level level;
        char text[512];
    } notes[MOST_NOTES];
    int required_key_count, note_count;
    char unused[400]; /* fields that may describe the geometry, but are not understood */
};

/* A file that is offered to the importers. An importer of a binary format opens `path` itself. Those of text
 * formats share one copy of the text, which is read when the first of them asks for it. */
struct scanner_file {
    const char *path;
    char *text; /* UTF-8 with "\n" line ends; NULL until scanner_file_text() has read it */
    bool is_not_text;
    struct error text_error; /* why not; the user sees it if no importer recognises the file */
};

/* "" if the file cannot be read as text. */
const char *scanner_file_text(struct scanner_file *file);

/* Whether its text contains the phrase, in upper or lower case. */
bool scanner_file_holds(struct scanner_file *file, const char *phrase);

/* Which of a vendor's files in one folder belong to the same scan. */
enum scan_layout {
    LAYOUT_FILE_PER_SCAN,   /* NAME, and perhaps a copy called NAME_rec or NAME_recon */
    LAYOUT_REVISIONS,       /* each reconstruction in the vendor's software adds a file: NAME, NAME_01, ... */
    LAYOUT_FILE_PER_VIEW,   /* NAME0000, NAME0001, ... */
    LAYOUT_SCAN_PER_FOLDER, /* all of them */
};

struct importer {
    const char *vendor;
    const char *file; /* what the user should give, for help and messages, such as ".xtekct" */
    const char *endings[4];
    bool has_generic_ending; /* a config or a list of configs may have it too, so only the content tells */
    enum scan_layout layout;

    /* Whether the content is this vendor's. */
    bool (*recognises)(struct scanner_file *file);

    /* Fills the import from a file that was recognised. It may modify file->text, and must not need the
     * images. */
    bool (*read)(struct scanner_file *file, struct import *import, struct error *error);

    /* Optional: completes what depends on the images. During the call, import->columns and rows are still
     * those that the file states; afterwards they are the image's. Without this function, the two sizes must
     * agree. */
    bool (*use_first_image)(const struct image_page *first, struct import *import, struct error *error);
};

/* Adds a notice or a warning for the user. */
void import_note(struct import *import, enum note_level level, const char *format, ...) PRINTF_LIKE(3);

/* Adds a field to the warning about geometry that is not understood. */
void import_report_unused(struct import *import, const char *key, const char *value);

/* Records why the scan cannot be reconstructed; the first reason is kept. Reading goes on, so that `info` can
 * still describe the scan. */
void import_set_refusal(struct import *import, const char *format, ...) PRINTF_LIKE(2);

/* For a field that changes the result but cannot be applied, where the config key `name` can replace it. A
 * config without that key is refused with this message, which should end by saying what to write. */
void import_require_key(struct import *import, const char *name, const char *format, ...) PRINTF_LIKE(3);

/* For a helix whose pitch the file does not state in a known way. `evidence` is the field that shows it. */
void import_require_feed(struct import *import, const char *evidence);

/* For a table of angles that was refused: passes the message in `error` to import_set_refusal(), and falls
 * back on even steps. It returns false if the error was a failure, not a refusal. */
bool import_defer_refusal(struct import *import, double start_deg, struct error *error);

/* Refuses an image of another size than the file states, unless the user has given a new pixel pitch, as
 * after binning. In that case it rescales all that the file states in pixels. */
bool import_check_size(struct import *import, const struct image_page *image, struct error *error);

/* Allocates the angles, and the poses if `with_poses`, in place of any earlier ones. */
bool import_reserve(struct import *import, int entry_count, bool with_poses, struct error *error);

/* Lists the angles of view_count + 1 images, import->step_deg apart. */
bool import_step_angles(struct import *import, double start_deg, struct error *error);

/* Takes the angles and the mean step from the source positions of the poses. */
void import_angles_from_poses(struct import *import);

/* Looks for STEM + `ending` in the scanner file's folder, in upper or lower case. Gives a new path, or NULL.
 */
bool import_find_sibling(const struct import *import, const char *stem, const char *ending, char **path,
                         struct error *error);

/* Reads such a file as a new UTF-8 string. */
bool import_read_text(const char *path, char **text, struct error *error);

/* These change a box's voxel size, to `voxel_mm` or by `factor`, and keep its centre and extent. */
void box_set_voxel(struct grid *box, const double voxel_mm[3]);
void box_coarsen(struct grid *box, double factor);

static inline bool is_count(double number)
{
    return number >= 0 && number <= MOST_VIEWS && number == floor(number);
}

/* Converts from a frame whose y runs up the rotation axis, and whose z points at the source at angle 0. */
static inline struct vector vector_from_y_up(struct vector vector)
{
    return (struct vector){vector.x, -vector.z, vector.y};
}

#endif
