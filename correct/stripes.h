/* Finds narrow stripes in a profile across the detector. */
#ifndef FDK_CORRECT_STRIPES_H
#define FDK_CORRECT_STRIPES_H

/* Fainter faults than this many standard deviations of the noise, plus this attenuation, are left to
 * smoothing. */
#define STRIPE_SIGMAS 4.5F
#define LEAST_STRIPE_ATTENUATION 0.002F

/* Bridges each run of up to `width` values that stands out, where the profile goes on behind it as it came. A
 * wall also stands out, but the profile has another level or slope behind it. */
void stripes_bridge(float *profile, int count, int width, float noise);

#endif
