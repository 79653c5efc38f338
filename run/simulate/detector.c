#include "run/simulate/detector.h"

#include "config/scanner/import.h"

#include <stdlib.h>

static const double AIR_LEVEL = 50000, DARK_LEVEL = 100;

/* SplitMix64, as published by Steele, Lea and Flood. */
static uint64_t next_bits(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* Uniform in (0, 1). */
static double next_uniform(uint64_t *state)
{
    return ((double)(next_bits(state) >> 12) + 0.5) * 0x1p-52;
}

/* A Poisson deviate: by inverting the cumulative distribution, or for large means by a normal
 * approximation. */
static double next_poisson(uint64_t *state, double mean)
{
    if (mean > 100) {
        /* A Box-Muller normal deviate, with the Cornish-Fisher term for the skewness. */
        const double radius = sqrt(-2 * log(next_uniform(state))),
                     normal = radius * cos(2 * M_PI * next_uniform(state));
        return fmax(round(mean + sqrt(mean) * normal + (normal * normal - 1) / 6), 0);
    }
    double probability = exp(-mean), left = next_uniform(state) - probability;
    int count = 0;
    while (left > 0 && count < 1000) {
        probability *= mean / ++count;
        left -= probability;
    }
    return count;
}

bool detector_create(const struct config *config, struct detector *detector, struct error *error)
{
    const struct field_config *flats = &config->projections.flats, *darks = &config->projections.darks;
    const int columns = config->simulation.detector[0], rows = config->simulation.detector[1];
    const double dark_level = darks->kind == FIELD_IMAGES ? DARK_LEVEL : darks->level;
    const double air_level = flats->kind == FIELD_LEVEL ? flats->level : dark_level + AIR_LEVEL;
    const bool suits_16_bits = dark_level >= 0 && air_level - dark_level >= 255 && air_level <= UINT16_MAX;
    const size_t pixels = (size_t)columns * (size_t)rows;
    *detector = (struct detector){
        config->projections.values,
        config->projections.values == VALUES_INTENSITY && suits_16_bits ? SAMPLE_UINT16 : SAMPLE_FLOAT32,
        config->simulation.photons,
        (uint64_t)config->simulation.seed,
        columns,
        rows,
        calloc(pixels, sizeof(float)),
        calloc(pixels, sizeof(float)),
        config->import ? config->import->beam_hardening : (struct polynomial){0}};
    if (!detector->dark || !detector->flat)
        return OUT_OF_MEMORY(error, "the simulated detector");
    if (darks->kind == FIELD_IMAGES && air_level < 2 * DARK_LEVEL)
        return REFUSE(error, "projections.flats is %g, but simulated dark fields have the level %g; raise it",
                      air_level, DARK_LEVEL);

    /* Flat and dark values are whole numbers, so that 16-bit files describe the detector exactly. */
    uint64_t state = 0;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++) {
            const size_t i = (size_t)row * (size_t)columns + (size_t)column;
            const double u = (double)column / columns - 0.4, v = (double)row / rows - 0.55;
            const double dark = darks->kind == FIELD_IMAGES
                                    ? round(dark_level * (0.9 + 0.2 * next_uniform(&state)))
                                    : dark_level;
            const double gain = (1 - 0.2 * (u * u + v * v)) * (1 - 0.03 * next_uniform(&state));
            detector->dark[i] = (float)dark;
            detector->flat[i] = (float)(flats->kind == FIELD_IMAGES ? round(dark + gain * AIR_LEVEL)
                                        : flats->kind == FIELD_AUTO ? dark + AIR_LEVEL
                                                                    : air_level);
        }
    return true;
}

void detector_free(struct detector *detector)
{
    free(detector->dark);
    free(detector->flat);
    *detector = (struct detector){0};
}

/* The measured line integral that the polynomial corrects to `integral`, by Newton's method. */
static double hardened(const struct polynomial *polynomial, double integral)
{
    double measured = integral, step = integral;
    for (int round = 0; polynomial->count && round < 50 && fabs(step) > 1e-7 * fabs(measured); round++) {
        double value = 0, slope = 0;
        for (int term = polynomial->count - 1; term >= 0; term--) {
            value = (value + polynomial->coefficients[term]) * measured;
            slope = slope * measured + (term + 1) * polynomial->coefficients[term];
        }
        step = slope > 0 ? (value - integral) / slope : 0;
        measured -= step;
    }
    return measured;
}

void detector_record_row(const struct detector *detector, int view, int row, const double *integrals,
                         float *values)
{
    uint64_t state = detector->seed;
    state = next_bits(&state) + (uint64_t)view * (uint64_t)detector->rows + (uint64_t)row;
    state = next_bits(&state);
    const size_t first = (size_t)row * (size_t)detector->columns;
    const float *dark = detector->dark + first, *flat = detector->flat + first;
    for (int i = 0; i < detector->columns; i++) {
        const double integral = hardened(&detector->hardening, integrals[i]);
        float transmission = integral == 0 ? 1 : expf((float)-integral);
        if (detector->photons > 0)
            transmission =
                (float)(next_poisson(&state, detector->photons * transmission) / detector->photons);
        if (detector->values == VALUES_INTENSITY)
            values[i] = dark[i] + transmission * (flat[i] - dark[i]);
        else if (detector->values == VALUES_TRANSMISSION)
            values[i] = transmission;
        else
            values[i] =
                (float)(detector->photons > 0 ? -log(fmax(transmission, 0.5 / detector->photons)) : integral);
    }
}
