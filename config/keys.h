/* The table of config keys. Reading, defaults, the saved config, a job's fingerprint, the schema and the
 * reference all follow from it. */
#ifndef FDK_CONFIG_KEYS_H
#define FDK_CONFIG_KEYS_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_VIEWS = 4000000 };

/* The numbers that a key accepts. Bounds are inclusive, and infinite where there is none. */
struct range {
    double low, high;
    bool excludes_zero;
    double last_high; /* if not 0, replaces `high` for a list's last number */
};

/* When a key is required. */
enum need {
    NEED_NEVER,
    NEED_WITHOUT_ARRAY,   /* unless the caller supplies the projections */
    NEED_WITHOUT_POSES,   /* unless geometry.vectors or geometry.matrices is given */
    NEED_FOR_RIGID_CONE,  /* likewise, and unless the beam is parallel, which refuses it */
    NEED_WITHOUT_VECTORS, /* matrices do not hold the pixel's size */
    NEED_TO_RECONSTRUCT,
    NEED_TO_SIMULATE,
    NEED_TO_COUNT_VIEWS, /* to simulate, unless the angles or poses are listed */
    NEED_IN_OBJECT,      /* whenever the object that it belongs to is given */
};

/* How a key affects the result. The default is the strongest effect, so a new key cannot be overlooked when
 * two jobs are compared. */
enum key_role {
    ROLE_DECIDES_RESULT,   /* two jobs that differ in it give different volumes */
    ROLE_DECIDES_ROUNDING, /* a resumed run must keep it, but a finished volume is not redone for it */
    ROLE_INCIDENTAL,       /* it cannot change a voxel; on a section, none of its keys can */
    ROLE_THIS_RUN_ONLY,    /* as ROLE_INCIDENTAL, and it is left out of the saved config */
};

struct key {
    const char *name; /* dotted; the part before the last dot is the key's scope */
    const struct value_kind *kind;
    size_t offset, size; /* of the member in struct config, or in struct shape for a phantom's keys */
    size_t flag_offset;  /* if not 0, of a bool that says the key was given, or of its enum origin */
    struct range range;
    const char *shape;          /* what a list's numbers stand for */
    const char *const *choices; /* ends with NULL */
    const char *default_json;   /* read as if the user had written it; with none, the member stays zero */
    const char *default_words;  /* what the reference says where there is no default_json */
    const char *format_1_json;  /* the default in stored state of format 1, if it was a different one */
    enum key_role role;
    enum need need;
    bool rigid_only;       /* it describes a rigid scanner, so it cannot be used with poses */
    const char *needs_key; /* another key that must be given with this one */
    const char *help;
};

/* Ends with a row that has no name. */
extern const struct key config_keys[];

/* NULL if there is no such key. */
const struct key *key_find(const char *name);

/* False if the key, or an object that it lies in, is marked as unable to change a voxel. */
bool key_decides_result(const struct key *key);

/* The word that stands for an enum's value in the key of that name. */
const char *key_choice(const char *name, int value);

/* How many numbers the key's shape names. */
int key_shape_length(const struct key *key);

/* The name without its scope. */
const char *key_leaf(const struct key *key);

/* Whether the key stands directly in the object of that dotted name; "" is the whole config. */
bool key_is_in(const struct key *key, const char *scope);

#endif
