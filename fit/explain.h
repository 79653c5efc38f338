/* Judges the description of a scan against the usual alternatives to it. docs/fit.md has the method.
 *
 * Each explain_...() function tries one family of alternatives, and leaves the explanation empty unless one
 * of them fits clearly better than what the config says. explanation_judge() gives the verdict for all. */
#ifndef FDK_FIT_EXPLAIN_H
#define FDK_FIT_EXPLAIN_H

#include "core/text.h"
#include "fit/fit.h"

/* As in --set KEY=VALUE. The value is JSON, or a bare word. */
struct setting {
    const char *key;
    char value[96];
};

enum { MOST_SETTINGS = 3 };

/* An alternative description. All zeros is none. */
struct explanation {
    enum finding finding;
    char symptom[400]; /* what the projections show */
    struct setting settings[MOST_SETTINGS];
    int setting_count;
    const char *advice; /* what the settings leave for the user to do or to choose; or NULL */
    bool is_slight;     /* the config's description costs the volume little */
    bool may_be_drift;  /* a sample that moved could have the same symptom */
};

static inline bool explanation_is_found(const struct explanation *explanation)
{
    return explanation->symptom[0];
}

void explanation_begin(struct explanation *explanation, enum finding finding, const char *format, ...)
    PRINTF_LIKE(3);
void explanation_add(struct explanation *explanation, const char *key, const char *format, ...)
    PRINTF_LIKE(3);

/* Whether the user or the scanner file gave a key a value other than "auto". */
bool explain_is_typed(const struct config *config, const char *key);

/* Whether its settings are a complete cure, and none contradicts a value that was typed. */
bool explanation_is_adoptable(const struct explanation *explanation, const struct config *config);

/* Reports an explanation, if there is one: as a repair if the caller adopts it. Otherwise it is refused, or
 * warned of if it is slight or accepted. */
bool explanation_judge(const struct explanation *explanation, const struct config *config, bool is_adopted,
                       const struct observer *observer, struct error *error);

/* The families, in the order in which they can be tried. */

/* The byte order, the type and the sides of raw files; and sinograms, where the count of images shows them.
 */
bool explain_files(const struct config *config, const struct scan *scan, struct explanation *explanation,
                   struct error *error);

/* The kind of values. */
void explain_values(const struct config *config, const struct calibration *calibration,
                    struct explanation *explanation);

/* Images on their side, and sinograms, by the sums along the rows. */
bool explain_layout(const struct fit_scan *checked, struct explanation *explanation, struct error *error);

/* Images on their side, by opposite rays. explain_geometry() tries this too. */
bool explain_lying_axis(const struct fit_scan *checked, struct explanation *explanation, struct error *error);

/* Projections in the alphabetical order of their numbers, or in no order. */
bool explain_order(const struct fit_scan *checked, struct explanation *explanation, struct error *error);

/* The range, direction and order of the angles, and the place of the axis. */
bool explain_geometry(const struct fit_scan *checked, struct explanation *explanation, struct error *error);

/* The same for the orbits that are no level circle, with their heights or their angle of laminography. */
bool explain_orbit(const struct fit_scan *checked, struct explanation *explanation, struct error *error);

#endif
