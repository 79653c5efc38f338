/* Writes configs into the scratch folder and loads them. JSON is written with ` for ", to be readable. */
#ifndef FDK_TESTS_CONFIG_LOADING_H
#define FDK_TESTS_CONFIG_LOADING_H

#include "config/config.h"
#include "tests/support/support.h"

#define PROJECTIONS "`projections`: {`files`: `raw/p_*.tif`}"
#define DISTANCES "`source_to_axis_mm`: 200, `source_to_detector_mm`: 400"
#define GEOMETRY "`geometry`: {" DISTANCES ", `pixel_mm`: 0.1, `angles_deg`: {`range`: 360}}"
#define OUTPUT "`output`: {`path`: `volume.tif`}"
#define SMALLEST "{" PROJECTIONS ", " GEOMETRY ", " OUTPUT "}"

/* Saves `json` as job/scan.json. `settings` are separated by semicolons, and may be NULL. */
bool load(const char *json, const char *settings, enum config_purpose purpose, struct config *config,
          struct error *error);

/* Loads for a reconstruction, and fails the test on a refusal. */
struct config loaded(const char *json, const char *settings);

void expect_refusal(const char *json, const char *settings, enum config_purpose purpose, const char *words);

/* The section's JSON on one line. */
struct path printed(const struct config *config, const char *section);

/* An input, and words that the outcome must hold. */
struct example {
    const char *input, *words;
};

#endif
