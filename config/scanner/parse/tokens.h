/* Numbers, names, switches and table rows as scanners write them: in upper or lower case, with decimal points
 * or commas. */
#ifndef FDK_CONFIG_SCANNER_PARSE_TOKENS_H
#define FDK_CONFIG_SCANNER_PARSE_TOKENS_H

#include "core/text.h"

/* Removes the spaces and double quotes around `text`, in place. */
char *token_trim(char *text);

/* Whether all of `text` is one number, of magnitude 1e12 at most. If not, `*number` is unchanged. */
bool token_number(const char *text, double *number);

/* A name reduced to its letters and digits, in lower case, with "u" for the micro sign. Names are compared in
 * this form because vendors respell their keys between versions: "CameraXYRatio" becomes "Camera X/Y Ratio".
 */
struct folded {
    char text[64];
};

struct folded token_fold(const char *name);
bool token_equals(const char *a, const char *b);

/* "true", "on", "yes" or a number other than 0. SkyScan's "ON (30)" counts too. */
bool token_is_on(const char *text);

/* Empty, "false", "off", "no", "none" or 0: the field does not ask for anything. */
bool token_is_off(const char *text);

enum { MOST_FIELDS = 32 };

/* Reads a table line by line, and modifies its text. To start, set `rest` to the text. */
struct lines {
    char *rest;
    int number; /* from 1 */
    char *fields[MOST_FIELDS];
    int count;
};

/* Moves to the next line that has fields, and returns false at the end. Semicolons and tabs separate the
 * fields; on a line with neither, any character of `others` does. Empty fields are skipped. */
bool lines_next(struct lines *lines, const char *others);

#endif
