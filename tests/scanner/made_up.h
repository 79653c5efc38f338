/* Made-up scanner files of 8 views with 6 x 4 pixels, and what the tests do with them. JSON is written with `
 * for ". */
#ifndef FDK_TESTS_SCANNER_MADE_UP_H
#define FDK_TESTS_SCANNER_MADE_UP_H

#include "config/config.h"
#include "config/json_value.h"
#include "config/scanner/import.h"
#include "tests/support/support.h"

struct vendor {
    const char *path, *text;
    const char *images; /* before the number */
    int digits, first_number, image_count;
};

extern const struct vendor NIKON, SKYSCAN, PHOENIX, RX_SOLUTIONS, RTK;

/* `text` with each `from` replaced. There must be one. */
struct path replaced(const char *text, const char *from, const char *to);

/* They hold a header that tells their size. */
void write_image(const char *path, int columns, int rows);
void write_series(const char *prefix, int digits, int first_number, int count);

/* The vendor's file and its images. `from` may be NULL. */
void write_scan(const struct vendor *vendor, const char *from, const char *to);

/* geom.csv for RX_SOLUTIONS: the source's height and the imager's sideways place go by the view. */
void write_rx_table(int count, double (*height_mm)(int view), double (*aside_mm)(int view));

/* `settings` are separated by semicolons, and may be NULL. */
bool load(const char *path, const char *settings, struct config *config, struct error *error);
struct config loaded(const char *path, const char *settings);
void expect_refusal(const char *path, const char *settings, const char *words);

/* The value on one line. */
struct path shown(const cJSON *value);
struct path printed(const struct config *config, const char *section);
void expect_words(const char *text, const char *words);

/* All remarks, with "warning: " before those that are. */
struct path remarks_of(const struct import *import);

/* The names that projections.files stands for, without their folder, with a space after each. */
struct path names_of(const struct file_set *files);

#endif
