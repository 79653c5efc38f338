/* The cone correction: the terms that FDK lacks away from the source's plane. */
#ifndef FDK_METHODS_FDK_CONE_H
#define FDK_METHODS_FDK_CONE_H

#include "engine/engine.h"

/* Sets the parameters' cone_field, if the orbit has such terms. All else in them must be set. */
void cone_choose_field(const struct problem *problem, struct parameters *parameters);

/* pipeline_run(), with a supplier of that field. */
bool cone_run_pipeline(const struct pipeline_setup *setup, struct pipeline_report *report,
                       struct error *error);

#endif
