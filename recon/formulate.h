/* Works out a job's recipe: FDK's weights and matrices, in double, for the back ends to apply in float. */
#ifndef FDK_RECON_FORMULATE_H
#define FDK_RECON_FORMULATE_H

#include "core/footprint.h"
#include "recon/correct/calibration.h"

struct ingredients {
    const struct config *config; /* with its volume resolved */
    const struct pose *poses;
    const struct orbit *orbit;
    const struct calibration *calibration;
    const double *averaged_mm; /* the extent in x, y and z over which filter.antialias takes the mean */
};

/* The footprint is in filtered rows. Free the recipe whether or not this succeeds. */
bool formulate_recipe(const struct ingredients *ingredients, const struct observer *observer,
                      struct recipe *recipe, struct footprint *footprint, struct error *error);
void recipe_free(struct recipe *recipe);

#endif
