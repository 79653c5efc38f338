/* Judges how the images are laid out. A turn about an upright axis only moves matter within its slice, so the
 * sum along a detector row stays the same from one projection to the next (the zeroth Helgason-Ludwig
 * condition). No volume explains a change of that sum, whatever the angles and the axis are.
 *
 * The coarse stack is a block of images, rows and columns. Each layout names another two of these as the
 * direction of the turn and that of the sum. Truncation and beam hardening change the sums too, so another
 * layout wins only if it keeps them far better than the stated one. */
#include "fit/explain.h"

#include "core/statistics.h"
#include "fit/turned_rays.h"
#include "scan/poses.h"

#include <stdlib.h>

enum block_axis { IMAGES, ROWS, COLUMNS };

/* The images are averaged into at most so many groups, against noise. */
enum { MOST_GROUPS = 24, LEAST_SIZE = 8, MOST_SIZE = 128 };

/* A change is no noise if neighbours along the turn share this much of it. */
static const double LEAST_CORRELATION = 0.33;

/* Smaller changes, as a share of the block's variance, may be a tilted axis or an unsteady source. */
static const double LEAST_CHANGE = 2e-3;

/* A turn that moves the sample puts less than this share of the changes into the sums; under the second,
 * beyond doubt. */
static const double MOST_SUM_SHARE = 0.15, CERTAIN_SUM_SHARE = 0.02;

/* Opposite rays that correlate by less than 1 minus this do not agree. */
static const double MOST_MISFIT = 0.5;

struct block {
    int size[3];
    ptrdiff_t stride[3];
    const float *values;
    double variance;
    double
        climb; /* the share of its height by which the cone lifts a typical part of the sample as it turns */
};

static bool block_open(const struct fit_scan *checked, struct block *block, float **groups,
                       struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    const int count = int_min(stack->view_count, MOST_GROUPS);
    const size_t pixels = coarse_pixels(stack), all = pixels * (size_t)count;
    *groups = calloc(all, sizeof **groups);
    if (!*groups)
        return OUT_OF_MEMORY(error, "the coarse projections");
    for (int group = 0; group < count; group++) {
        const int first = group * stack->view_count / count, end = (group + 1) * stack->view_count / count;
        for (int image = first; image < end; image++)
            for (size_t i = 0; i < pixels; i++)
                (*groups)[pixels * (size_t)group + i] += coarse_image(stack, image)[i] / (float)(end - first);
    }
    double sum = 0, squares = 0;
    for (size_t i = 0; i < all; i++) {
        sum += (*groups)[i];
        squares += (double)(*groups)[i] * (*groups)[i];
    }
    const struct pose *pose = checked->poses;
    *block = (struct block){{count, stack->rows, stack->columns},
                            {(ptrdiff_t)pixels, stack->columns, 1},
                            *groups,
                            (squares - sum * sum / (double)all) / (double)all,
                            stack->columns * vector_length(pose->column) / 8 /
                                vector_length(vector_minus(pose->middle, pose->source))};
    return true;
}

/* A variance along the turn, and the part of it that neighbours share. Noise has none of that. */
struct change {
    double all, lasting;
};

/* Adds the change of a series about its linear trend, which is that of a fading source or a tilted axis. */
static void add_change(const double *series, int count, double weight, struct change *change)
{
    const double middle = (count - 1) / 2.0;
    double mean = 0, slope = 0, squares = 0, products = 0, before = 0;
    for (int i = 0; i < count; i++) {
        mean += series[i] / count;
        slope += series[i] * (i - middle) * 12 / count / ((double)count * count - 1);
    }
    for (int i = 0; i < count; i++) {
        const double value = series[i] - mean - slope * (i - middle);
        squares += value * value / count;
        products += value * before / (count - 1);
        before = value;
    }
    /* Taking the trend off gives noise this negative correlation. */
    const double bias = 2.0 / (count - 2);
    change->all += weight * squares;
    change->lasting += weight * (products + bias * squares) / (1 + bias);
}

static bool is_lasting(struct change change)
{
    return change.lasting > LEAST_CORRELATION * change.all;
}

/* How a block changes under one layout. The changes are shares of its variance. */
struct motion {
    struct change pixels, sums, ends; /* of all values; of the lines' means; of the lines' two ends */
    double sum_share;                 /* of the pixels' change that is in the sums; noise counts a little */
    double jump_share;                /* of the squared steps along the turn that the largest two have */
    /* The places along a line change with its sum if the sample thickens. As a flat one turns edge on, some
     * fall. */
    bool thickens;
};

static struct motion motion_of(const struct block *block, enum block_axis turn, enum block_axis along)
{
    const enum block_axis across = IMAGES + ROWS + COLUMNS - turn - along;
    const int count = block->size[turn], width = block->size[along], lines = block->size[across];
    const double weight = 1 / block->variance / lines;
    struct motion motion = {0};
    double steps[MOST_SIZE] = {0}, covariances[MOST_SIZE] = {0}, series[MOST_SIZE];
    for (int line = 0; line < lines; line++) {
        double sums[MOST_SIZE] = {0}, mean = 0;
        for (int place = 0; place < width; place++) {
            const float *values = block->values + line * block->stride[across] + place * block->stride[along];
            for (int i = 0; i < count; i++) {
                series[i] = values[i * block->stride[turn]];
                sums[i] += series[i] / width;
                mean += series[i] / width / count;
                steps[i] += i ? (series[i] - series[i - 1]) * (series[i] - series[i - 1]) : 0;
            }
            add_change(series, count, weight / width, &motion.pixels);
            if (place == 0 || place == width - 1)
                add_change(series, count, weight / 2, &motion.ends);
        }
        add_change(sums, count, weight, &motion.sums);
        for (int place = 0; place < width; place++) {
            const float *values = block->values + line * block->stride[across] + place * block->stride[along];
            for (int i = 0; i < count; i++)
                covariances[place] += values[i * block->stride[turn]] * (sums[i] - mean);
        }
    }
    double rising = 0, falling = 0;
    for (int place = 0; place < width; place++) {
        rising += fmax(covariances[place], 0);
        falling += fmax(-covariances[place], 0);
    }
    motion.thickens = falling < 0.03 * rising;
    motion.sum_share = motion.pixels.lasting > 0
                           ? fmax(motion.sums.lasting, 0.2 * motion.sums.all) / motion.pixels.lasting
                           : 1;
    statistics_sort(steps, (size_t)count);
    double total = 0;
    for (int i = 0; i < count; i++)
        total += steps[i];
    motion.jump_share = total > 0 ? (steps[count - 1] + steps[count - 2]) / total : 0;
    return motion;
}

static double value_at(const struct block *block, int image, int row, int column)
{
    return block->values[image * block->stride[IMAGES] + row * block->stride[ROWS] + column];
}

/* The mean over all images and some columns. */
static double row_mean(const struct block *block, int row, struct span columns)
{
    double sum = 0;
    for (int image = 0; image < block->size[IMAGES]; image++)
        for (int column = columns.first; column < span_end(columns); column++)
            sum += value_at(block, image, row, column);
    return sum / block->size[IMAGES] / columns.count;
}

/* Whether the outermost columns show little but air. A wide plate thickens as it turns, but it covers them.
 */
static bool has_clear_sides(const struct block *block)
{
    const int columns = block->size[COLUMNS];
    double sides = 0, all = 0;
    for (int row = 0; row < block->size[ROWS]; row++) {
        sides +=
            row_mean(block, row, (struct span){0, 1}) + row_mean(block, row, (struct span){columns - 1, 1});
        all += row_mean(block, row, (struct span){0, columns});
    }
    return fabs(sides / 2) < 0.15 * all;
}

/* The change of the rows' sums that the cone explains, as parts of the sample climb through the rows. */
static double change_by_cone(const struct block *block)
{
    const int rows = block->size[ROWS];
    const struct span all = {0, block->size[COLUMNS]};
    double sum = 0;
    for (int row = 1; row < rows; row++)
        sum += pow(block->climb * (row - rows / 2.0) *
                       (row_mean(block, row, all) - row_mean(block, row - 1, all)),
                   2);
    return sum / rows / block->variance;
}

/* Whether the images are mostly their mean moved up and down, although that has upright edges: a round sample
 * that drifts. A rod on its side has no such edges. */
static bool is_drifting(const struct block *block)
{
    const int images = block->size[IMAGES], rows = block->size[ROWS];
    double shifts[MOST_GROUPS] = {0}, down = 0, across = 0, changes = 0, explained = 0;
    for (int row = 1; row + 1 < rows; row++)
        for (int column = 1; column + 1 < block->size[COLUMNS]; column++) {
            const struct span own = {column, 1}, left = {column - 1, 1}, right = {column + 1, 1};
            const double mean = row_mean(block, row, own),
                         slope = row_mean(block, row + 1, own) - row_mean(block, row - 1, own);
            down += slope * slope;
            across += pow(row_mean(block, row, right) - row_mean(block, row, left), 2);
            for (int image = 0; image < images; image++) {
                shifts[image] += slope * (value_at(block, image, row, column) - mean);
                changes += pow(value_at(block, image, row, column) - mean, 2);
            }
        }
    for (int image = 0; image < images; image++)
        explained += shifts[image] * shifts[image];
    return explained > 0.6 * down * changes && across > 0.1 * down;
}

/* A round rod shows no motion. On its side, it is a rounded band with air above and below, which is no
 * thinner at the detector's sides than in the middle. Any upright sample that is round would be. */
static bool is_lying_rod(const struct block *block)
{
    const int rows = block->size[ROWS], columns = block->size[COLUMNS];
    double means[MOST_SIZE] = {0}, middle = 0, sides[2] = {0}, top = 0, moment = 0, sum = 0;
    for (int row = 0; row < rows; row++) {
        means[row] = row_mean(block, row, (struct span){0, columns});
        middle += row_mean(block, row, (struct span){columns / 3, columns / 3});
        for (int side = 0; side < 2; side++)
            sides[side] += row_mean(block, row, (struct span){side * (columns - 2), 2});
        top = fmax(top, means[row]);
        sum += means[row];
        moment += means[row] * (row - (rows - 1) / 2.0);
    }
    int wide = 0, narrow = 0, bands = 0;
    for (int row = 1; row < rows; row++) {
        wide += means[row] > 0.15 * top;
        narrow += means[row] > 0.85 * top;
        bands += means[row] > 0.5 * top && means[row - 1] <= 0.5 * top;
    }
    return fmax(fabs(means[0]), fabs(means[rows - 1])) < 0.15 * top && bands == 1 &&
           wide > fmax(0.25 * rows, 4) && narrow < 0.75 * wide && fabs(moment) < 0.1 * rows * sum &&
           sides[0] + sides[1] > 2 * 0.985 * middle && fmin(sides[0], sides[1]) > 0.5 * middle;
}

/* Whether the differences between the rows of the mean image are symmetric about the axis, as those of a
 * round sample are. The slices of a hollow sphere or a funnel have equal areas, so its rows have equal sums
 * too. */
static bool rows_are_symmetric(const struct fit_scan *checked, const struct block *block)
{
    enum { STEPS = 8 };
    const int rows = block->size[ROWS], columns = block->size[COLUMNS];
    double place_px[2], odd[2 * STEPS + 1] = {0}, all[2 * STEPS + 1] = {0};
    pose_axis_point(checked->poses, place_px);
    for (int row = rows / 4; row < rows; row++) {
        double changes[MOST_SIZE];
        for (int column = 0; column < columns; column++)
            changes[column] = row_mean(block, row, (struct span){column, 1}) -
                              row_mean(block, row - rows / 4, (struct span){column, 1});
        for (int step = 0; step <= 2 * STEPS; step++)
            for (int column = 0; column < columns; column++) {
                const double place = columns - 1 + 2 * place_px[0] + (step - STEPS) / 4.0 - column;
                if (place < 0 || place >= columns - 1)
                    continue;
                const double *left = changes + (int)place,
                             mirrored = left[0] + (place - (int)place) * (left[1] - left[0]);
                odd[step] += pow(changes[column] - mirrored, 2);
                all[step] += pow(changes[column] + mirrored, 2);
            }
    }
    for (int step = 0; step <= 2 * STEPS; step++)
        if (odd[step] < 0.08 * all[step])
            return true;
    return false;
}

/* Parts near the source move faster than far ones, and towards the first column as the angle grows. This is
 * positive if the faster motion is up the images as the angle grows. */
static double fast_motion_upwards(const struct fit_scan *checked)
{
    const struct coarse_stack *stack = &checked->stack;
    const int lag = 1 + stack->view_count / 180, columns = stack->columns;
    double sum = 0, turn_rad = 0;
    for (int image = lag; image + lag < stack->view_count; image += lag) {
        const float *before = coarse_image(stack, image - lag), *now = coarse_image(stack, image),
                    *after = coarse_image(stack, image + lag);
        for (int i = columns; i < (stack->rows - 1) * columns; i++) {
            const double change = after[i] - before[i];
            sum += copysign(change * change, change * (now[i + columns] - now[i - columns]));
        }
        turn_rad += remainder(
            pose_angle_rad(&checked->poses[image]) - pose_angle_rad(&checked->poses[image - lag]), 2 * M_PI);
    }
    return sum * turn_rad;
}

/* The data cannot tell up from down if the direction is wrong too, so the user must choose between the two
 * turns. */
static void explain_turned(const struct fit_scan *checked, struct explanation *explanation)
{
    const struct projections_config *stated = &checked->config->projections;
    const bool is_clockwise =
        (fast_motion_upwards(checked) < 0) != (stated->flip_columns != stated->flip_rows);
    explanation_begin(
        explanation, FINDING_WRONG_LAYOUT,
        "the images lie on their side: the sample turns about an axis that runs along their rows");
    explanation_add(explanation, "projections.rotate_deg", "%d",
                    (stated->rotate_deg + (is_clockwise ? 270 : 90)) % 360);
    explanation->advice = "or 180 degrees more if the sample then stands on its head";
}

static void explain_sinograms(const struct config *config, bool is_certain, struct explanation *explanation)
{
    const bool is_stated = config->projections.order == IMAGES_ARE_SINOGRAMS;
    explanation_begin(explanation, FINDING_WRONG_LAYOUT, "%s",
                      is_stated ? "the images are whole projections, not sinograms"
                                : "the images are sinograms: each is one detector row, with a projection in "
                                  "each of its own rows");
    explanation_add(explanation, "projections.order", "%s", is_stated ? "views" : "sinograms");
    explanation->advice = is_stated ? "which is the default" : is_certain ? NULL : "if that is what they are";
}

/* Listed angles, and images of flat or dark fields, have already been found to suit the stated order. */
static bool may_be_sinograms(const struct fit_scan *checked)
{
    const struct scan *scan = checked->scan;
    int count = scan->transform.whole_rows;
    struct pose *poses = NULL;
    struct error ignored;
    const bool may_be = !scan->transform.is_transposed && !scan->flats.count && !scan->darks.count &&
                        geometry_poses(&checked->config->geometry, &count, scan->transform.whole_columns,
                                       scan->projections.count, &poses, &ignored);
    free(poses);
    return may_be;
}

/* The change that successive images share, as a variance. A fine texture has it, although the groups show
 * none. */
static double change_of_single_images(const struct coarse_stack *stack)
{
    const size_t pixels = coarse_pixels(stack);
    double sum = 0;
    for (size_t i = 0; i < pixels; i++) {
        double mean = 0;
        for (int image = 0; image < stack->view_count; image++)
            mean += coarse_image(stack, image)[i] / (double)stack->view_count;
        for (int image = 1; image < stack->view_count; image++)
            sum += (coarse_image(stack, image)[i] - mean) * (coarse_image(stack, image - 1)[i] - mean);
    }
    return sum / (double)pixels / (stack->view_count - 1);
}

enum layout { LAYOUT_AS_STATED, LAYOUT_TURNED, LAYOUT_LIKE_SINOGRAMS, LAYOUT_SINOGRAMS };

/* `sum_share` gets the share of the changes that is in the sums under the stated layout. */
static enum layout layout_by_sums(const struct fit_scan *checked, const struct block *block,
                                  double *sum_share)
{
    const struct motion stated = motion_of(block, IMAGES, COLUMNS), turned = motion_of(block, IMAGES, ROWS),
                        swapped = motion_of(block, ROWS, COLUMNS);
    const double unexplained = is_lasting(stated.sums) ? stated.sums.lasting - change_by_cone(block) : 0,
                 share = unexplained > 0 ? unexplained / fmax(stated.pixels.lasting, unexplained) : 0;
    *sum_share = share;
    /* A jump is the work of bad projections, or of a second scan. */
    const bool is_gradual = stated.jump_share < 0.55;
    observer_note(checked->context.observer, NOTE_DETAIL,
                  "the sums along the rows hold %.2g of the changes; %.2g if the images are turned, and %.2g "
                  "if they are sinograms",
                  share, turned.sum_share, swapped.sum_share);

    /* Sinograms show motion down their rows. That of small parts does not last from one coarse row to the
     * next, but it changes the sums far less than noise would. A round sample's show a thickness that differs
     * between images. */
    const bool moves_smoothly = is_lasting(swapped.pixels) && swapped.pixels.lasting > LEAST_CHANGE &&
                                swapped.sum_share < MOST_SUM_SHARE && swapped.jump_share < 0.6,
               is_certain = moves_smoothly && swapped.sum_share < CERTAIN_SUM_SHARE;
    bool is_moving = is_gradual && share > MOST_SUM_SHARE && swapped.pixels.all > 0.2 * stated.pixels.all &&
                     swapped.sums.all * block->size[COLUMNS] < 0.5 * swapped.pixels.all;
    if (moves_smoothly && !is_moving) {
        const double own =
            fmax(stated.pixels.lasting, change_of_single_images(&checked->stack) / block->variance);
        is_moving = (swapped.pixels.lasting > 5 * own && !rows_are_symmetric(checked, block)) ||
                    (share > fmax(4 * swapped.sum_share, CERTAIN_SUM_SHARE) && (is_gradual || is_certain) &&
                     swapped.pixels.lasting > (is_certain ? 0.02 : 0.1) * own);
    }
    const bool is_round = is_gradual && unexplained > LEAST_CHANGE && share > MOST_SUM_SHARE &&
                          stated.thickens && has_clear_sides(block) &&
                          stated.ends.lasting < 0.2 * stated.pixels.lasting &&
                          fabs(swapped.sums.lasting) < 0.15 * unexplained && swapped.sums.all < unexplained;
    if (is_moving && is_certain && may_be_sinograms(checked))
        return LAYOUT_SINOGRAMS;
    /* Between very few projections, a sample moves so far that its rows differ at random. */
    if ((is_round || (is_moving && (moves_smoothly || block->size[IMAGES] >= 2 * LEAST_SIZE))) &&
        may_be_sinograms(checked))
        return LAYOUT_LIKE_SINOGRAMS;
    /* A small part that crosses the columns changes their sums too, but too briefly for that to last. */
    const bool is_turned = is_gradual && block->size[IMAGES] >= 2 * LEAST_SIZE &&
                           stated.pixels.lasting > LEAST_CHANGE / 2 && share > 0.08 &&
                           unexplained > 3 * fmax(turned.sums.lasting, 0.2 * turned.sums.all) &&
                           turned.sums.all < 0.6 * unexplained && !is_drifting(block);
    return is_turned || is_lying_rod(block) ? LAYOUT_TURNED : LAYOUT_AS_STATED;
}

static bool compare_axes(const struct fit_scan *checked, struct axis_misfits *misfits, struct error *error)
{
    if (!turned_rays_compare(checked, misfits, error))
        return false;
    observer_note(checked->context.observer, NOTE_DETAIL,
                  "fit: opposite rays correlate by %.3f about an upright axis, and by %.3f about a lying one",
                  1 - misfits->upright, 1 - misfits->lying);
    return true;
}

/* Poses that move the image up and down change the sums along its rows by design. */
static bool can_judge(const struct fit_scan *checked)
{
    const struct coarse_stack *stack = &checked->stack;
    double least = INFINITY, most = -INFINITY, place_px[2];
    for (int image = 0; image < stack->view_count; image++) {
        pose_axis_point(&checked->poses[image], place_px);
        least = fmin(least, place_px[1]);
        most = fmax(most, place_px[1]);
    }
    return int_min(stack->view_count, int_min(stack->rows, stack->columns)) >= LEAST_SIZE &&
           stack->rows <= MOST_SIZE && most - least < 0.02;
}

bool explain_lying_axis(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    if (!can_judge(checked))
        return true;
    struct block block;
    float *groups = NULL;
    if (!block_open(checked, &block, &groups, error))
        return false;
    /* A sample with a centre of symmetry matches about either axis, but keeps only the sums across its own.
     */
    const bool keeps_sums = block.variance > 0 && motion_of(&block, IMAGES, ROWS).sum_share < MOST_SUM_SHARE;
    free(groups);
    struct axis_misfits misfits = {1, 1};
    if (keeps_sums && !compare_axes(checked, &misfits, error))
        return false;
    if (misfits.lying < MOST_MISFIT / 3 && misfits.upright > fmax(5 * misfits.lying, MOST_MISFIT / 5))
        explain_turned(checked, explanation);
    return true;
}

bool explain_layout(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    if (!can_judge(checked))
        return true;
    struct block block;
    float *groups = NULL;
    if (!block_open(checked, &block, &groups, error))
        return false;
    double sum_share = 0;
    const enum layout layout =
        block.variance > 0 ? layout_by_sums(checked, &block, &sum_share) : LAYOUT_AS_STATED;
    free(groups);
    struct axis_misfits misfits;
    if (layout == LAYOUT_AS_STATED)
        return true;
    if (!compare_axes(checked, &misfits, error))
        return false;
    /* Opposite rays that agree overrule the sums, unless those clearly rule the stated layout out. */
    if ((layout != LAYOUT_SINOGRAMS || sum_share < 0.4) &&
        misfits.upright < fmin(MOST_MISFIT * (layout == LAYOUT_TURNED ? 0.8 : 0.5), misfits.lying))
        return true;
    if (layout == LAYOUT_TURNED)
        explain_turned(checked, explanation);
    else
        explain_sinograms(checked->config, layout == LAYOUT_SINOGRAMS, explanation);
    return true;
}
