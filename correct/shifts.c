#include "correct/shifts.h"

#include "correct/attenuation.h"

#include <stdlib.h>

enum { MOST_VIEWS_COMPARED = 48, MOST_PIXELS_READ = 1 << 18 };

/* The best factor must leave no more than this share of the next one's roughness. */
static const double MOST_ROUGHNESS_RATIO = 0.6;

/* A view's shift, in binned columns. */
static double shift_of(const struct geometry_config *geometry, const struct scan *scan, int view)
{
    const int image = scan_image_of(scan, view);
    return image < geometry->shift_count ? geometry->shifts_px[image] / scan->transform.bin : 0;
}

static float value_at(const float *row, int columns, double place)
{
    const double inside = fmin(fmax(place, 0), columns - 1);
    const int left = (int)inside;
    const float share = (float)(inside - left);
    return share > 0 ? row[left] + share * (row[left + 1] - row[left]) : row[left];
}

void shifts_undo(const struct geometry_config *geometry, const struct scan *scan, int view, float *rows,
                 int row_count)
{
    const double shift = geometry->shift_factor * shift_of(geometry, scan, view);
    const int columns = scan->transform.columns;
    for (float *row = rows; shift != 0 && row < rows + (size_t)row_count * (size_t)columns; row += columns)
        for (int i = 0; i < columns; i++) {
            /* In this order no value is overwritten before it is used. */
            const int column = shift > 0 ? columns - 1 - i : i;
            row[column] = value_at(row, columns, column - shift);
        }
}

/* Sums the middle rows of each view into a profile, and subtracts its mean, which removes the source's
 * flicker. */
static bool read_profiles(const struct scan *scan, const struct calibration *calibration, struct span views,
                          float *profiles, struct error *error)
{
    const int columns = scan->transform.columns;
    const int count = int_clamp(MOST_PIXELS_READ / columns, 1, scan->transform.rows);
    const struct span rows = {(scan->transform.rows - count) / 2, count};
    float *band = malloc((size_t)count * (size_t)columns * sizeof *band);
    bool ok = band || OUT_OF_MEMORY(error, "the detector's shifts");
    for (int view = views.first; ok && view < span_end(views); view++, profiles += columns) {
        ok = attenuation_read_rows(calibration, scan, view, rows, band, error);
        double mean = 0;
        for (int i = 0; ok && i < count * columns; i++) {
            profiles[i % columns] += band[i];
            mean += band[i] / columns;
        }
        for (int column = 0; column < columns; column++)
            profiles[column] -= (float)mean;
    }
    free(band);
    return ok;
}

/* The sum of the squared second differences of the shifted profiles, from view to view. The sample's own
 * smooth motion nearly cancels in them. */
static double roughness(const struct geometry_config *geometry, const struct scan *scan, struct span views,
                        const float *profiles, double factor)
{
    const int columns = scan->transform.columns;
    double sum = 0;
    for (int i = 1; i < views.count - 1; i++)
        for (int column = 0; column < columns; column++) {
            double difference = 0;
            for (int j = i - 1; j <= i + 1; j++)
                difference +=
                    (j == i ? -2 : 1) * value_at(profiles + (size_t)j * (size_t)columns, columns,
                                                 column - factor * shift_of(geometry, scan, views.first + j));
            sum += difference * difference;
        }
    return sum;
}

/* The run of consecutive views in which the shifts change most. */
static struct span views_with_most_shifts(const struct geometry_config *geometry, const struct scan *scan)
{
    struct span best = {0, int_min(scan->view_count, MOST_VIEWS_COMPARED)};
    double most = 0;
    for (int first = 0; first + best.count <= scan->view_count; first += best.count / 2 + 1) {
        double sum = 0;
        for (int view = first + 1; view < first + best.count; view++)
            sum += fabs(shift_of(geometry, scan, view) - shift_of(geometry, scan, view - 1));
        best.first = sum > most ? first : best.first;
        most = fmax(most, sum);
    }
    return best;
}

bool shifts_find_factor(const struct geometry_config *geometry, const struct scan *scan,
                        const struct calibration *calibration, double *factor, struct error *error)
{
    const struct span views = views_with_most_shifts(geometry, scan);
    float *profiles = calloc((size_t)views.count * (size_t)scan->transform.columns, sizeof *profiles);
    const bool ok = (profiles || OUT_OF_MEMORY(error, "the detector's shifts")) &&
                    read_profiles(scan, calibration, views, profiles, error);
    double rough[3] = {0};
    for (int i = 0; ok && i < 3; i++)
        rough[i] = roughness(geometry, scan, views, profiles, i - 1);
    *factor = NAN;
    for (int i = 0; i < 3; i++)
        if (rough[i] < MOST_ROUGHNESS_RATIO * fmin(rough[(i + 1) % 3], rough[(i + 2) % 3]))
            *factor = i - 1;
    free(profiles);
    return ok;
}
