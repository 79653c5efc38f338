/* Converts between a config's JSON and `struct config`, key by key, as the table of keys directs. */
#ifndef FDK_CONFIG_READ_READER_H
#define FDK_CONFIG_READ_READER_H

#include "config/json_value.h"
#include "config/keys.h"
#include "config/kinds/kinds.h"
#include "config/types.h"

/* The state of a pass over the JSON. After a refusal, `place` names the key at fault; config_read() puts that
 * in front of the message, together with the file or the --set option that the key came from. */
struct reader {
    struct config *config;
    char place[256];       /* such as "simulation.phantom[2].radii_mm" */
    const char *other_key; /* the second key, if two conflict */
    struct error *error;
};

/* Reads the JSON object whose dotted name is `scope` into `base`: checks the names, reads the values, and
 * fills in the defaults. With a NULL `object`, every key gets its default. */
bool members_read(struct reader *reader, const char *scope, const cJSON *object, void *base);

/* The reverse: a new object with those keys of `scope` that apply and have a value. NULL if memory is out. */
cJSON *members_print(const struct config *config, const char *scope, const void *base);

/* Frees the paths and lists that members_read() has allocated. */
void members_free(struct config *config);

/* Refuses a dotted name unless it is a key or a note, and suggests the key that was probably meant. */
bool key_check_name(const char *name, struct error *error);

/* The rest is for the kinds of value. */

static inline void *member_to_write(const struct key *key, void *base)
{
    return (char *)base + key->offset;
}

static inline const void *member_to_read(const struct key *key, const void *base)
{
    return (const char *)base + key->offset;
}

/* Appends "[index]" to the reader's place. reader_leave() takes the result, and removes the index again. */
size_t reader_enter_item(struct reader *reader, int index);
void reader_leave(struct reader *reader, size_t mark);

/* Refuses a value, saying what was found and what the key accepts. */
bool value_refuse(struct reader *reader, const struct key *key, const cJSON *value);

/* Both check the number against the key's range. */
bool value_read_number(struct reader *reader, const struct key *key, const cJSON *value, double *number);
bool value_read_whole(struct reader *reader, const struct key *key, const cJSON *value, int *whole);

bool value_check_path(struct reader *reader, const struct key *key, const cJSON *value);

/* Gives a new string: the path joined to the config's folder. */
bool value_read_path(struct reader *reader, const struct key *key, const cJSON *value, char **path);

/* The path as the user wrote it, or `joined` if the config's JSON does not have the key. */
cJSON *value_print_path(const struct config *config, const struct key *key, const char *joined);

/* The rules between keys (rules.c). */

/* Before the keys are read: refuses those that describe files which the caller's arrays replace. Where such a
 * key is null, as in the saved config of a run on arrays, it is removed. */
bool rules_check_arrays(struct reader *reader, const struct config_request *request);

/* After the keys are read. A refusal names the key in reader->place. */
bool rules_check(struct reader *reader, const struct config_request *request);

#endif
