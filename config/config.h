/* Reads a job's config from a JSON file, a scanner file or a text. */
#ifndef FDK_CONFIG_CONFIG_H
#define FDK_CONFIG_CONFIG_H

#include "config/types.h"

/* Free the config whether or not this succeeds. The config keeps no pointer into the request. */
bool config_read(const struct config_request *request, struct config *config, struct error *error);

/* config_read() for a path, with all data in files. */
bool config_load(const char *path, const char *const *settings, int setting_count,
                 enum config_purpose purpose, struct config *config, struct error *error);
void config_free(struct config *config);

/* Passes to the observer what was assumed or not understood in the scanner file, if there is one. */
void config_tell(const struct config *config, const struct observer *observer);

/* The scanner file's values on which the "auto" keys fall back, as a text by which to compare two jobs; empty
 * without a scanner file. Saved configs and journals store the text and its name, so neither may change. */
#define STATED_ALIGNMENT_NAME "the scanner's alignment"
enum { STATED_TEXT_BYTES = 200 };
void config_describe_stated(const struct config *config, char *text, size_t capacity);

/* One section ("geometry", "volume", ...), or all for "", as new JSON that config_read() accepts, with the
 * defaults written out. It shows the struct's present values, so resolve "auto" in a copy first. NULL if
 * memory is out. */
struct cJSON *config_section_to_json(const struct config *config, const char *section);

/* The format of the config that is saved beside a volume. Raise it when a default changes, or when a key in
 * earlier saved configs has to be read differently. */
enum { CONFIG_FORMAT = 2 };

/* Brings a saved config of format 1 up to date: writes out the old defaults of its absent keys, and records
 * in the note `_asked` that they were not the user's choice. Any other document is left unchanged. */
bool config_upgrade_saved(struct cJSON *document, struct error *error);

#endif
