/* Works out a job's parameters: FDK's weights and matrices, in double, for the back ends to apply in float.
 */
#ifndef FDK_METHODS_FDK_PREPARE_H
#define FDK_METHODS_FDK_PREPARE_H

#include "correct/calibration.h"
#include "geometry/footprint.h"

struct fdk_inputs {
    const struct config *config; /* with its volume resolved */
    const struct pose *poses;
    const struct orbit *orbit;
    const struct calibration *calibration;
    const double *averaged_mm; /* the extent in x, y and z over which filter.antialias takes the mean */
};

/* The footprint is in filtered rows. Free the parameters whether or not this succeeds. */
bool fdk_prepare(const struct fdk_inputs *inputs, const struct observer *observer,
                 struct parameters *parameters, struct footprint *footprint, struct error *error);
void parameters_free(struct parameters *parameters);

#endif
