/* The files behind a scan: which are its projections, flat fields and dark fields, whether they make a whole
 * series, and whether they change while it is open. */
#ifndef FDK_SCAN_FILES_H
#define FDK_SCAN_FILES_H

#include "config/config.h"
#include "engine/source.h"
#include "io/image/series.h"

struct scan_files {
    struct series projections, flats, darks; /* empty where the config names no files */
    bool is_table_stamped[GEOMETRY_TABLES];  /* that file of the geometry must still match its stamp */
    struct file_stamp table_stamps[GEOMETRY_TABLES];
};

/* Lists the files and checks their headers. Zero `files` first, and free it whether or not this succeeds. */
bool scan_files_open(const struct config *config, struct pool *pool, const struct observer *observer,
                     struct scan_files *files, struct error *error);

/* Likewise, but only the flat and dark fields. */
bool scan_files_open_fields(const struct config *config, struct pool *pool, struct scan_files *files,
                            struct error *error);

void scan_files_free(struct scan_files *files);

/* The series must outlive the source. */
struct source series_source(struct series *series);

struct series_reader {
    struct series *series;
    struct image_handle handle;
};

/* If `source` is a copy of a series' source, it keeps its last file open from now on, until the handle is
 * closed. Only one thread may then use it. Other sources stay as they are. */
void series_reader_attach(struct series_reader *reader, struct source *source);

/* Reads refuse a file that has changed since it was opened. This turns that off, for a caller that looks for
 * changes itself. */
void scan_files_allow_changes(struct scan_files *files);

/* Refuses a file of angles, poses or heights that has changed since the scan was opened. Call it after
 * reading that file. */
bool scan_files_check_table(const struct scan_files *files, const struct geometry_config *geometry,
                            struct error *error);

/* Whether a projection's file has changed although its size and modification time have not, so that a later
 * run could take it for the same. */
bool scan_files_hide_change(const struct scan_files *files);

/* Refuses an output that would replace one of these files. */
bool scan_files_check_output(const struct scan_files *files, const char *output_path, struct error *error);

#endif
