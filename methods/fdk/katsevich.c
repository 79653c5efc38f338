/* Katsevich, SIAM J. Appl. Math. 62, 2012 (2002), discretised after Noo, Pack and Heuscher, Phys. Med. Biol.
 * 48, 3787 (2003). With p the line integrals and b the source's angle:
 *
 *     f(x) = sum over views of  db / (2 pi depth)  T  H[ (dp / db) / |ray| ]
 *
 * The derivative is taken at a fixed direction, midway between two views and between two columns. H is the
 * Hilbert transform along the kappa lines, in which the detector meets the planes through the source's
 * positions at b, b + psi and b + 2 psi. With t = along / inwards, a ray's height over the helix's climb per
 * radian is psi + t psi cot psi there. These lines are straight on any flat detector, so the columns are
 * never interpolated. T is the Tam-Danielsson window, between the projections of the turn above the source
 * and the turn below.
 *
 * H is the first difference of a convolution with a logarithmic kernel, whose second difference is the
 * ramp's. That kernel is even, so the ramp filter's code applies it. */
#include "methods/fdk/katsevich.h"

#include "core/ramp.h"
#include "geometry/helix.h"

#include <stdlib.h>

enum { LINES_PER_ROW = 2 };

/* The approximation of psi cot psi holds this far. */
static const double MOST_PSI_RAD = 2.7;

/* The previous view is interpolated if its detector lies farther than this from a rigid scanner's. */
static const double RIGID_PX = 1e-3;

static double step_rad_of(const struct orbit *orbit, int view)
{
    return view ? orbit->views[view].position_rad - orbit->views[view - 1].position_rad : 0;
}

struct pose katsevich_middle_pose(const struct orbit *orbit, const struct pose *poses, int view)
{
    const double half_rad = step_rad_of(orbit, view) / 2;
    const struct pose own = pose_turned(poses[view], -half_rad);
    const struct vector previous = vector_turn(poses[int_max(view - 1, 0)].source, half_rad);
    return pose_moved(own, vector_scale(vector_minus(previous, own.source), 0.5));
}

void katsevich_choose_lines(const struct orbit *orbit, double radius_mm, struct parameters *parameters)
{
    const struct row_parameters *row = &parameters->row;
    const double climb_mm = orbit->helix.most_pitch_mm / (2 * M_PI);
    const double edge_rad = M_PI_2 + asin(fmin(radius_mm / orbit->least_radius_mm, 1)),
                 most_rad = fmin(edge_rad + helix_feather_mm(orbit) / climb_mm, MOST_PSI_RAD);
    const int count = (int)fmin(ceil(2 * most_rad * climb_mm / orbit_row_mm(orbit) * LINES_PER_ROW),
                                4.0 * LINES_PER_ROW * row->filtered_rows) +
                      2;
    const struct span extended =
        span_between(-row->extension_columns[0], row->columns + row->extension_columns[1]);
    parameters->lines = (struct kappa_lines){
        count, (float)(2 * most_rad / (count - 1)),
        span_widened(span_hull(span_widened(extended, row->column_reach), row->kept_columns), 2)};
}

/* The kernel's second difference is the ramp's kernel, except where it wraps round, which the term in the
 * ramp's gain at frequency 0 stands for. */
static bool integrate_spectrum(int length, float *gains, struct error *error)
{
    float *ramp = calloc((size_t)length, sizeof *ramp);
    const bool ok = (ramp || OUT_OF_MEMORY(error, "the ramp filter")) &&
                    ramp_spectrum(WINDOW_RAM_LAK, 1, length, ramp, error);
    for (int bin = 1; ok && bin < length; bin++)
        gains[bin] = (float)(gains[bin] * (1 - (bin % 2 ? -1.0 : 1.0) * ramp[0] / ramp[bin]) /
                             (-4 * pow(sin(M_PI * bin / length), 2)));
    gains[0] = 0;
    free(ramp);
    return ok;
}

/* The homography from a view's pixels to those of the previous one that have the same direction in its own
 * frame. */
static void map_to_previous(const struct orbit *orbit, const struct pose *poses, int view,
                            struct helix_view *helix)
{
    const struct pose own = pose_turned(poses[view], -step_rad_of(orbit, view));
    const struct projector previous = pose_projector(&poses[view - 1]);
    const struct vector terms[3] = {own.column, own.row, pose_ray(&own, 0, 0)};
    const double sizes_px[3] = {orbit->columns, orbit->rows, 1};
    double miss_px = 0;
    for (int i = 0; i < 3; i++)
        for (int term = 0; term < 3; term++) {
            const double value = vector_dot(previous.rows[i], terms[term]);
            helix->to_previous[i][term] = (float)value;
            miss_px += fabs(value - (i == term)) * sizes_px[term] * (i == 2 ? sizes_px[0] : 1);
        }
    helix->is_rigid = miss_px < RIGID_PX;
}

/* The ray at the fan angle g meets the helix again pi - 2 g later, and pi + 2 g earlier. The climb to there
 * is fitted by a parabola in g, which is a straight line for an even helix. */
static void fit_chords(const struct orbit *orbit, double position_rad, double climb_mm,
                       struct helix_view *helix)
{
    const double fan_rad = fmax(orbit->narrow_fan_rad, 0.01),
                 source_mm = helix_height_mm(orbit, position_rad);
    for (int side = 0; side < 2; side++) {
        double climbs[3];
        for (int i = 0; i < 3; i++)
            climbs[i] =
                (helix_height_mm(orbit, position_rad + (side ? M_PI : -M_PI) - 2 * (i - 1) * fan_rad) -
                 source_mm) /
                climb_mm;
        helix->chords[side][0] = (float)climbs[1];
        helix->chords[side][1] = (float)((climbs[2] - climbs[0]) / (2 * fan_rad));
        helix->chords[side][2] = (float)((climbs[2] - 2 * climbs[1] + climbs[0]) / (2 * fan_rad * fan_rad));
    }
}

static struct helix_view view_of(const struct orbit *orbit, const struct pose *poses, int view,
                                 double stored_scale)
{
    const struct pose *pose = &poses[view], middle = katsevich_middle_pose(orbit, poses, view);
    const double step_rad = step_rad_of(orbit, view),
                 position_rad = orbit->views[view].position_rad - step_rad / 2;
    const double climb_mm = helix_pitch_mm(orbit, position_rad) / (2 * M_PI),
                 length_mm = vector_length(pose_ray(pose, 0, 0));
    const double sign = copysign(1, pose_in_view_frame(pose, pose->column).x) *
                        copysign(1, orbit->views[orbit->view_count - 1].position_rad);
    struct helix_view helix = {
        .step_rad = (float)step_rad,
        .scale = (float)(sign * stored_scale / (length_mm * orbit_axis_depth(orbit, &middle))),
        .climb = (float)(climb_mm / pose_radius_mm(pose)),
        .feather = (float)(helix_feather_mm(orbit) / fabs(climb_mm))};
    const struct projector projector = pose_projector(pose);
    for (int i = 0; i < 3; i++) {
        const struct vector line = pose_in_view_frame(pose, vector_scale(projector.rows[i], length_mm));
        helix.to_pixel[i][0] = (float)line.x;
        helix.to_pixel[i][1] = (float)line.y;
    }
    map_to_previous(orbit, poses, view, &helix);
    fit_chords(orbit, position_rad, climb_mm, &helix);
    return helix;
}

bool katsevich_prepare(const struct orbit *orbit, const struct pose *poses, double stored_scale,
                       struct parameters *parameters, struct error *error)
{
    parameters->helix_views =
        calloc((size_t)parameters->layout.packed_count, sizeof *parameters->helix_views);
    if (!parameters->helix_views)
        return OUT_OF_MEMORY(error, "the views of the helix");
    for (int view = 0; view < orbit->view_count; view++) {
        /* The weighted image is then the line integrals times the cosine alone. */
        parameters->weights[view].scale = 2;
        parameters->weights[view].lean = 0;
        if (view > 0)
            parameters->helix_views[view] = view_of(orbit, poses, view, stored_scale);
    }
    return integrate_spectrum(parameters->row.transform_length, parameters->spectrum, error);
}
