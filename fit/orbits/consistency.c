#include "fit/orbits/consistency.h"

#include <stdlib.h>

/* Neighbouring chords of a view lie at least this many coarse columns apart, so that their difference is not
 * noise. */
static const double CHORD_SPACING_PX = 1.5;

static const double WIDEST_FAN_DEG = 60;

/* The points of laminography fill a cylinder of this radius and half height, over the field's radius. */
static const double POINTS_RADIUS = 0.7, POINTS_HEIGHT = 0.15;

/* A point's sum over the views is cut into this many terms. Each point costs as much as that many chords. */
enum { SECTORS = 4, POINT_TERMS = 16 };

static double sum_of(const double *values)
{
    double sum = 0;
    for (int group = 0; group < MISMATCH_GROUPS; group++)
        sum += values[group];
    return sum;
}

double mismatch_misfit(const struct mismatch *mismatch)
{
    const double signal = sum_of(mismatch->signals);
    return signal > 1e-12 * mismatch->count ? sum_of(mismatch->residuals) / signal : 1;
}

double mismatch_evidence(const struct mismatch *mismatch)
{
    return atanh(1 - fmin(fmax(mismatch_misfit(mismatch), 1e-6), 1)) * sqrt(mismatch->count);
}

double mismatch_lead(const struct mismatch *first, const struct mismatch *second)
{
    const double misfits[2] = {mismatch_misfit(first), mismatch_misfit(second)};
    const double signals[2] = {fmax(sum_of(first->signals), 1e-30), fmax(sum_of(second->signals), 1e-30)};
    double variance = 1e-12;
    for (int group = 0; group < MISMATCH_GROUPS; group++)
        variance += pow((second->residuals[group] - misfits[1] * second->signals[group]) / signals[1] -
                            (first->residuals[group] - misfits[0] * first->signals[group]) / signals[0],
                        2);
    return (misfits[1] - misfits[0]) / sqrt(variance);
}

/* Lists the images that lie opposite to `image` within the fan: in the next part of a stack, or within a turn
 * upwards on a helix. `turned_rad` is each image's angle from the first. */
static int list_opposite(const struct coarse_stack *stack, const struct pose *poses,
                         const struct orbit *orbit, const double *turned_rad, int image,
                         struct pose_angle *found)
{
    const double fan_rad = fmin(orbit->narrow_fan_rad + orbit->wide_fan_rad, to_radians(WIDEST_FAN_DEG));
    int count = 0;
    for (int other = 0; other < stack->view_count; other++) {
        const double apart_rad = turned_rad[other] - turned_rad[image];
        if (orbit->kind == ORBIT_STACK
                ? orbit->views[stack->views[other]].part != orbit->views[stack->views[image]].part + 1
                : fabs(apart_rad) > 2 * M_PI || !(poses[other].source.z > poses[image].source.z))
            continue;
        const double off_rad = remainder(apart_rad - M_PI, 2 * M_PI) / 2;
        if (fabs(off_rad) < fan_rad)
            found[count++] = (struct pose_angle){off_rad, other};
    }
    pose_angles_sort(found, count);
    return count;
}

static bool list_chords(const struct pose *poses, const struct orbit *orbit, struct consistency *consistency,
                        struct error *error)
{
    const struct coarse_stack *stack = consistency->stacks[0];
    const size_t count = (size_t)stack->view_count, room = 2 * (size_t)stack->columns + 2;
    const double spacing_rad =
        CHORD_SPACING_PX * (orbit->narrow_fan_rad + orbit->wide_fan_rad) / stack->columns;
    double *turned_rad = calloc(count, sizeof *turned_rad);
    struct pose_angle *found = calloc(count, sizeof *found);
    int *firsts = consistency->firsts = calloc(count + 1, sizeof *firsts);
    consistency->partners = calloc(count * room, sizeof *consistency->partners);
    const bool ok = (turned_rad && found && firsts && consistency->partners) ||
                    OUT_OF_MEMORY(error, "the chords of the orbit");
    for (size_t image = 1; ok && image < count; image++)
        turned_rad[image] =
            turned_rad[image - 1] +
            remainder(pose_angle_rad(&poses[image]) - pose_angle_rad(&poses[image - 1]), 2 * M_PI);
    for (int image = 0; ok && image < stack->view_count; image++) {
        double last_rad = -INFINITY;
        firsts[image + 1] = firsts[image];
        for (int i = 0, end = list_opposite(stack, poses, orbit, turned_rad, image, found); i < end; i++)
            if (found[i].angle_rad - last_rad >= spacing_rad) {
                last_rad = found[i].angle_rad;
                consistency->partners[firsts[image + 1]++] = found[i].view;
            }
    }
    free(found);
    free(turned_rad);
    return ok;
}

static bool share_angles(const struct pose *poses, const struct orbit *orbit, struct consistency *consistency,
                         struct error *error)
{
    const int count = consistency->stacks[0]->view_count;
    struct pose_angle *ranked = poses_by_angle(poses, count);
    consistency->shares_rad = calloc((size_t)count, sizeof *consistency->shares_rad);
    const bool ok = (ranked && consistency->shares_rad) || OUT_OF_MEMORY(error, "the angles");
    for (int rank = 0; ok && rank < count; rank++) {
        const struct pose_angle *next = &ranked[(rank + 1) % count];
        const double step_rad = next->angle_rad - ranked[rank].angle_rad + (rank + 1 < count ? 0 : 2 * M_PI);
        consistency->shares_rad[ranked[rank].view] += step_rad / 2;
        consistency->shares_rad[next->view] += step_rad / 2;
    }
    free(ranked);
    consistency->middle = (struct vector){0, 0, orbit->height_mm + orbit->climb_mm};
    consistency->radius_mm = orbit->field.radius_mm;
    return ok;
}

bool consistency_create(const struct coarse_stack *const stacks[2], const struct pose *poses,
                        const struct orbit *orbit, struct consistency *consistency, struct error *error)
{
    *consistency = (struct consistency){.stacks = {stacks[0], stacks[1]}};
    return (orbit->kind == ORBIT_CIRCLE ? share_angles : list_chords)(poses, orbit, consistency, error);
}

void consistency_free(struct consistency *consistency)
{
    free(consistency->firsts);
    free(consistency->partners);
    free(consistency->shares_rad);
    *consistency = (struct consistency){0};
}

/* An image's value and its slopes by column and row. The weight falls to 0 towards the image's edges, so that
 * the sums change smoothly with the poses. */
struct image_sample {
    float value, slopes[2], weight;
};

/* A cubic B-spline smooths the noise almost equally at all positions, which linear interpolation does not. */
static struct image_sample sample_image(const struct coarse_stack *stack, int image,
                                        struct detector_point point)
{
    const int sizes[2] = {stack->columns, stack->rows};
    const double places[2] = {point.column_px + (sizes[0] - 1) / 2.0, point.row_px + (sizes[1] - 1) / 2.0};
    struct image_sample sample = {.weight = 1};
    float values[2][4], slopes[2][4];
    for (int axis = 0; axis < 2; axis++) {
        const double inside = (sizes[axis] - 1) / 2.0 - fabs(axis ? point.row_px : point.column_px);
        if (!(inside > 0.5 && point.depth > 0))
            return (struct image_sample){0};
        sample.weight *= inside < 1.5 ? (float)inside - 0.5F : 1;
        const float t = (float)(places[axis] - (int)places[axis]), u = 1 - t;
        values[axis][0] = u * u * u / 6, values[axis][1] = 2.0F / 3 - t * t * (1 - t / 2);
        values[axis][2] = 2.0F / 3 - u * u * (1 - u / 2), values[axis][3] = t * t * t / 6;
        slopes[axis][0] = -u * u / 2, slopes[axis][1] = t * (1.5F * t - 2);
        slopes[axis][2] = u * (2 - 1.5F * u), slopes[axis][3] = t * t / 2;
    }
    for (int j = 0; j < 4; j++) {
        const float *line = coarse_image(stack, image) +
                            (ptrdiff_t)int_clamp((int)places[1] - 1 + j, 0, sizes[1] - 1) * sizes[0];
        float value = 0, slope = 0;
        for (int i = 0; i < 4; i++) {
            const float pixel = line[int_clamp((int)places[0] - 1 + i, 0, sizes[0] - 1)];
            value += values[0][i] * pixel;
            slope += slopes[0][i] * pixel;
        }
        sample.value += values[1][j] * value;
        sample.slopes[0] += values[1][j] * slope;
        sample.slopes[1] += slopes[1][j] * value;
    }
    return sample;
}

/* The differences of neighbouring chords are compared, which leaves out most of any uneven illumination. */
static void add_chords(const struct consistency *consistency, const struct projector (*projectors)[2],
                       int image, struct mismatch *mismatch)
{
    /* Two stacks of a seam have the chords in one half of their images, so each group has two runs of them.
     */
    const int group =
        (int)((int64_t)image * 2 * MISMATCH_GROUPS / consistency->stacks[0]->view_count) % MISMATCH_GROUPS;
    double before[2] = {0}, weight_before = 0;
    for (int i = consistency->firsts[image]; i < consistency->firsts[image + 1]; i++) {
        const int images[2] = {image, consistency->partners[i]};
        double values[2] = {0}, weight = 1;
        for (int end = 0; end < 2 && weight > 0; end++) {
            const struct image_sample sample = sample_image(
                consistency->stacks[end], images[end],
                projector_map(&projectors[images[end]][end], projectors[images[!end]][end].source));
            values[end] = sample.value;
            weight *= sample.weight;
        }
        const double a = values[0] - before[0], b = values[1] - before[1], both = weight * weight_before;
        mismatch->residuals[group] += both * (a - b) * (a - b);
        mismatch->signals[group] += both * (a * a + b * b);
        mismatch->count += both;
        before[0] = values[0], before[1] = values[1], weight_before = weight;
    }
}

/* An additive recurrence, which spreads any number of points evenly. */
static struct vector point_at(const struct consistency *consistency, int index)
{
    const double radius_mm =
        POINTS_RADIUS * consistency->radius_mm * sqrt(fmod(0.5 + index * 0.8191725134, 1));
    const double height_mm =
        POINTS_HEIGHT * consistency->radius_mm * (2 * fmod(0.5 + index * 0.5497004779, 1) - 1);
    return vector_step(
        consistency->middle, 1,
        vector_turn((struct vector){radius_mm, 0, height_mm}, 2 * M_PI * index * 0.6710436067));
}

/* Integrated by parts, the backprojection needs no difference between views: with d the ray from the source
 * a, it sums p (d . a') / |d|^3, and the change of p as the ray moves by -a' within its view, over |d|. */
static void add_point(const struct consistency *consistency, const struct projector (*projectors)[2],
                      int index, struct mismatch *mismatch)
{
    const struct coarse_stack *stack = consistency->stacks[0];
    const struct vector point = point_at(consistency, index);
    double sums[SECTORS] = {0}, weight = 1;
    for (int image = 0; image < stack->view_count && weight > 0; image++) {
        const struct projector *projector = projectors[image];
        const struct vector source = projector->source, ray = vector_minus(point, source),
                            heading = {-source.y, source.x, 0};
        const struct detector_point hit = projector_map(projector, point);
        const struct image_sample sample = sample_image(stack, image, hit);
        const double square = vector_dot(ray, ray), nearing = vector_dot(projector->rows[2], heading);
        const double change =
            sample.slopes[0] * (hit.column_px * nearing - vector_dot(projector->rows[0], heading)) +
            sample.slopes[1] * (hit.row_px * nearing - vector_dot(projector->rows[1], heading));
        sums[2 * (source.x > 0) + (source.y > 0)] +=
            consistency->shares_rad[image] *
            (sample.value * vector_dot(ray, heading) / square + change / hit.depth) / sqrt(square);
        weight = sample.weight < weight ? sample.weight : weight;
    }
    double sum = 0;
    for (int sector = 0; sector < SECTORS; sector++) {
        sum += sums[sector];
        mismatch->signals[index % MISMATCH_GROUPS] += weight * sums[sector] * sums[sector];
    }
    mismatch->residuals[index % MISMATCH_GROUPS] += weight * sum * sum;
    mismatch->count += weight;
}

bool consistency_measure(const struct consistency *consistency, const struct pose *poses, int most_terms,
                         struct mismatch *mismatch, struct error *error)
{
    const struct coarse_stack *stack = consistency->stacks[0];
    struct projector(*projectors)[2] = calloc((size_t)stack->view_count, sizeof *projectors);
    *mismatch = (struct mismatch){0};
    if (!projectors)
        return OUT_OF_MEMORY(error, "the poses");
    for (int image = 0; image < stack->view_count; image++)
        for (int end = 0; end < 2; end++) {
            const struct pose pose = coarse_pose(consistency->stacks[end], poses[image]);
            projectors[image][end] = pose_projector(&pose);
        }
    if (consistency->firsts) {
        const int stride = divide_up(consistency->firsts[stack->view_count] / 2 + 1, most_terms);
        for (int image = 0; image < stack->view_count; image += stride)
            add_chords(consistency, (const struct projector(*)[2])projectors, image, mismatch);
    } else {
        for (int index = 0; index < int_min(most_terms / POINT_TERMS, stack->columns * stack->columns / 6);
             index++)
            add_point(consistency, (const struct projector(*)[2])projectors, index, mismatch);
    }
    free(projectors);
    return true;
}

struct span consistency_rows(const struct orbit *orbit, const struct pose *pose, int rows, double least_mm,
                             double most_mm)
{
    const struct projector projector = pose_projector(pose);
    double least_px = INFINITY, most_px = -INFINITY;
    for (int corner = 0; corner < 6; corner++) {
        struct vector source = vector_turn(pose->source, M_PI + 2 * (corner % 3 - 1) * orbit->wide_fan_rad);
        source.z += corner < 3 ? least_mm : most_mm;
        const double row_px = projector_map(&projector, source).row_px + rows / 2.0;
        least_px = fmin(least_px, row_px);
        most_px = fmax(most_px, row_px);
    }
    return span_between((int)fmin(fmax(least_px, 0), rows - 1), (int)fmin(fmax(most_px + 1, 1), rows));
}
