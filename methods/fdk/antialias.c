#include "methods/fdk/antialias.h"

/* Voxels that exceed a pixel only by the rounding of a scanner's figures are left as they are. */
static const double LEAST_WIDTH_PX = 1.01;

/* A box of any width is one of whole rows with two lighter end rows, whose weight gives it the variance of w
 * samples a row apart, (w^2 - 1) / 12. */
struct row_box antialias_box(double height_px, int rows)
{
    const double height = fmin(height_px, rows), variance = (height * height - 1) / 12;
    if (height <= LEAST_WIDTH_PX)
        return (struct row_box){0};
    const double reach = fmax(ceil((height - 1) / 2 - 1e-6), 1), inner = 2 * reach - 1;
    const double end = inner * (variance - (inner * inner - 1) / 12) / (2 * (reach * reach - variance));
    return (struct row_box){(int)reach, (float)(1 / (inner + 2 * end)), (float)(end / (inner + 2 * end))};
}

/* Variances add, and a side's counts by the square of its projection onto the row. */
struct row_box antialias_oblong_box(const double widths_px[2], double cosine, int columns)
{
    const double shorter = fmax(fmin(widths_px[0], widths_px[1]), 1),
                 longer = fmax(widths_px[0], widths_px[1]);
    const double excess = longer > LEAST_WIDTH_PX * shorter ? longer * longer - shorter * shorter : 0;
    return antialias_box(sqrt(1 + excess * cosine * cosine), columns);
}

/* The response of a mean over that many samples (Dirichlet's kernel), at a frequency in cycles a sample. */
static double mean_response(double count, double frequency)
{
    return sin(M_PI * count * frequency) / (count * sin(M_PI * frequency));
}

/* One filter serves all views, so the square's response is averaged over the directions from which they see
 * it. The midpoint rule is exact for that once it has a few steps for each lobe. */
double antialias_response(double width_px, double frequency)
{
    if (width_px <= LEAST_WIDTH_PX || frequency == 0)
        return 1;
    const int steps = 4 + (int)(width_px / 2);
    double sum = 0;
    for (int step = 0; step < steps; step++) {
        const double angle_rad = M_PI_4 * (step + 0.5) / steps;
        sum += mean_response(width_px, frequency * cos(angle_rad)) *
               mean_response(width_px, frequency * sin(angle_rad));
    }
    return sum / steps;
}

void antialias_spectrum(double width_px, int length, float *gains)
{
    const double width = fmin(width_px, length / 2.0);
    for (int bin = 1; width > LEAST_WIDTH_PX && bin <= length / 2; bin++)
        gains[bin] = gains[length - bin] =
            (float)(gains[bin] * antialias_response(width, (double)bin / length));
}
