/* The kinds of value that keys take: how each is described, read and printed. */
#ifndef FDK_CONFIG_VALUES_VALUE_H
#define FDK_CONFIG_VALUES_VALUE_H

#include "config/config.h"
#include "config/json_value.h"
#include "config/keys.h"

/* A walk through a document. A refusal leaves `place` at the fault, and config_load() puts it in front of the
 * message along with the file or setting that it came from. */
struct reader {
    struct config *config;
    char place[256];   /* "simulation.phantom[2].radii_mm" */
    const char *rival; /* the other key, if two disagree */
    struct error *error;
};

/* What a key accepts, in words that fit both a refusal and the reference. */
struct form {
    char text[256];
};

/* `base` is the struct that the key's offsets count from. Printing gives NULL when memory is out. */
struct value_kind {
    struct form (*describe)(const struct key *key);
    bool (*read)(struct reader *reader, const struct key *key, const cJSON *value, void *base);
    cJSON *(*print)(const struct config *config, const struct key *key, const void *base);
};

extern const struct value_kind kind_switch, kind_word, kind_whole_choice, kind_path;
extern const struct value_kind kind_number, kind_numbers, kind_number_or_each, kind_number_or_auto;
extern const struct value_kind kind_whole, kind_wholes;
extern const struct value_kind kind_section, kind_files, kind_field, kind_angles, kind_devices, kind_phantom;
extern const struct value_kind kind_option, kind_range, kind_polynomial, kind_vectors, kind_shifts;

static inline void *member_to_write(const struct key *key, void *base)
{
    return (char *)base + key->offset;
}

static inline const void *member_to_read(const struct key *key, const void *base)
{
    return (const char *)base + key->offset;
}

/* Parts that the compound kinds share with the plain ones. */

/* Says what was found and what the key takes. */
bool value_refuse(struct reader *reader, const struct key *key, const cJSON *value);

bool value_read_number(struct reader *reader, const struct key *key, const cJSON *value, double *number);
bool value_read_whole(struct reader *reader, const struct key *key, const cJSON *value, int *whole);
bool value_check_path(struct reader *reader, const struct key *key, const cJSON *value);

/* Gives a new string, joined to the config's folder. */
bool value_read_path(struct reader *reader, const struct key *key, const cJSON *value, char **path);

/* The path as the document has it, or else `joined`. */
cJSON *value_print_path(const struct config *config, const struct key *key, const char *joined);

#endif
