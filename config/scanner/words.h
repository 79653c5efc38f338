/* Text as scanners write it: in any Windows encoding, in either case, with decimal points or commas. */
#ifndef FDK_CONFIG_SCANNER_WORDS_H
#define FDK_CONFIG_SCANNER_WORDS_H

#include "core/text.h"

/* A new string in UTF-8, or NULL when memory is out. What is not UTF-8 already is taken for Latin-1. */
char *words_decode(const char *bytes);

/* A whole file as a new string, decoded likewise. */
bool words_read_file(const char *path, char **text, struct error *error);

/* Cuts off the space and the quotes around `text`, in place. */
char *words_trim(char *text);

/* Whether all of `text` is one number of a size that a scanner could mean. */
bool words_number(const char *text, double *number);

/* A name with only its letters and digits, in lower case, and with "u" for the micro sign. Vendors respell
 * their keys from one version to the next: "CameraXYRatio" becomes "Camera X/Y Ratio". */
struct folded {
    char text[64];
};

struct folded words_fold(const char *name);
bool words_agree(const char *a, const char *b);

/* "true", "on", "yes" or a number other than 0. SkyScan's "ON (30)" counts too. */
bool words_mean_yes(const char *text);

/* Empty, "false", "off", "no", "none" or 0: a field with such a value asks for nothing. */
bool words_mean_nothing(const char *text);

enum { MOST_FIELDS = 32 };

/* A walk through a table, which cuts its text up. Set `rest` to start. */
struct lines {
    char *rest;
    int number; /* from 1 */
    char *fields[MOST_FIELDS];
    int count;
};

/* Moves to the next line that has fields; empty ones are left out. Semicolons and tabs separate them, or on a
 * line with neither, any of `others`. Returns false at the end. */
bool lines_next(struct lines *lines, const char *others);

#endif
