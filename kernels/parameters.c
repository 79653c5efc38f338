#include "kernels/parameters.h"

#include <stdlib.h>

void parameters_free(struct parameters *parameters)
{
    free(parameters->spectrum);
    free(parameters->column_taps);
    free(parameters->weights);
    free(parameters->matrices);
    texel_layout_free(&parameters->layout);
    mask_free(&parameters->mask);
    *parameters = (struct parameters){0};
}
