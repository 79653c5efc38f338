/* The kinds of value that a key can take: a number, a path, a set of files, and so on. Each row of the table
 * of keys names its kind, which then reads, prints and describes the key's value. A new kind also needs a
 * case in schema_forms(). */
#ifndef FDK_CONFIG_KINDS_KINDS_H
#define FDK_CONFIG_KINDS_KINDS_H

#include <stdbool.h>

struct cJSON;
struct config;
struct key;
struct reader;

/* What a key accepts, in words that fit both after "expected" in a refusal and in the reference. */
struct form {
    char text[256];
};

/* `base` is the struct that the key's offsets count from. print() gives NULL if memory is out. */
struct value_kind {

    bool (*read)(struct reader *reader, const struct key *key, const struct cJSON *value, void *base);
    struct cJSON *(*print)(const struct config *config, const struct key *key, const void *base);
    /* One of these two gives the form: fixed words, or a function where they depend on the key. */
    const char *words;
    struct form (*describe)(const struct key *key);
};

struct form key_form(const struct key *key);

/* simple.c */
extern const struct value_kind kind_switch, kind_word, kind_whole_choice, kind_path, kind_findings;

/* number.c */
extern const struct value_kind kind_number, kind_numbers, kind_number_or_each, kind_number_or_auto;
extern const struct value_kind kind_whole, kind_wholes;

/* lists.c */
extern const struct value_kind kind_angles, kind_poses, kind_heights, kind_shifts, kind_range,
    kind_polynomial;
extern const struct value_kind kind_number_rows, kind_whole_rows;

/* compound.c */
extern const struct value_kind kind_section, kind_option, kind_files, kind_field, kind_devices, kind_phantom;

#endif
