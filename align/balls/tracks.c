#include "align/balls/tracks.h"

#include "core/size.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_TRACK_VIEWS = 5,
    MOST_MISSED_VIEWS = 2,
    SEEDS = 4, /* the nearest shadows in the next view that are tried as a track's second */
    LEAST_BALL_VIEWS = 6,
};

static const double LEAST_BALL_SHARE = 0.08; /* of the views */
static const double LEAST_SEEN_SHARE = 0.4;  /* of those that should show the ball */

/* A ball's shadow moves sideways far more than up and down, so vertical distances count this much more. */
static const double VERTICAL_WEIGHT = 3;

static double distance_to(const struct observation *seen, const double *place, double vertical_weight)
{
    const double x = seen->shadow.values[MEASURE_X] - place[MEASURE_X];
    const double y = vertical_weight * (seen->shadow.values[MEASURE_Y] - place[MEASURE_Y]);
    return sqrt(x * x + y * y);
}

/* The observation of a view that is nearest to a place, within [least, most), among those that have no ball
 * and are of about this radius. Returns -1 if there is none. */
static int nearest(const struct bundle *bundle, int view, const double *place, double vertical_weight,
                   double radius, double least, double most)
{
    int best = -1;
    for (int i = bundle->views[view].first; i < bundle->views[view].end; i++) {
        const struct observation *seen = &bundle->observations[i];
        const double distance = distance_to(seen, place, vertical_weight),
                     ratio = seen->shadow.radius / radius;
        if (seen->ball == NO_BALL && distance >= least && distance < most && ratio > 0.75 &&
            ratio < 1 / 0.75) {
            best = i;
            most = distance;
        }
    }
    return best;
}

static double angle_of(const struct bundle *bundle, int observation)
{
    return bundle->views[bundle->observations[observation].view].angle_rad;
}

/* Extrapolates the polynomial through a chain's last two or three shadows. Returns how far off that may be:
 * the next term, for a ball that circles at the image's edge, and a margin for noise. */
static double extrapolate(const struct bundle *bundle, const int *chain, int length, double angle_rad,
                          double width, double place[2])
{
    const int order = int_min(length, 3), *last = chain + length - order;
    double remainder = width / 2;
    place[MEASURE_X] = place[MEASURE_Y] = 0;
    for (int i = 0; i < order; i++) {
        double weight = 1;
        for (int j = 0; j < order; j++)
            if (j != i)
                weight *= (angle_rad - angle_of(bundle, last[j])) /
                          (angle_of(bundle, last[i]) - angle_of(bundle, last[j]));
        for (int m = MEASURE_X; m <= MEASURE_Y; m++)
            place[m] += weight * bundle->observations[last[i]].shadow.values[m];
        remainder *= (angle_rad - angle_of(bundle, last[i])) / (i + 1);
    }
    return 2 * remainder + 2 * bundle->bin + 0.5 * bundle->observations[chain[length - 1]].shadow.radius;
}

/* Extends a chain of two observations as far as it goes, and returns its length. */
static int follow(const struct bundle *bundle, int *chain, double width)
{
    int length = 2;
    for (int view = bundle->observations[chain[1]].view + 1; view < bundle->view_count; view++) {
        const struct observation *last = &bundle->observations[chain[length - 1]];
        if (view - last->view > (length > 2 ? MOST_MISSED_VIEWS + 1 : 1))
            break;
        double place[2];
        const double reach = extrapolate(bundle, chain, length, bundle->views[view].angle_rad, width, place);
        /* Over a gap in a coarse scan, the reach grows until any shadow would do. */
        if (view - last->view > 1 && reach > 4 * last->shadow.radius)
            break;
        const int next = nearest(bundle, view, place, VERTICAL_WEIGHT, last->shadow.radius, 0, reach);
        if (next >= 0)
            chain[length++] = next;
    }
    return length;
}

/* The longest chain that starts at an observation; of equal ones, that with the shortest first step. */
static int best_chain(const struct bundle *bundle, int first, double width, int *chain)
{
    const struct observation *seen = &bundle->observations[first];
    const double step_rad = bundle->views[seen->view + 1].angle_rad - angle_of(bundle, first);
    const double reach = width * step_rad + seen->shadow.radius;
    int best_second = -1, best_length = 0;
    double least = 0;
    chain[0] = first;
    for (int seed = 0; seed < SEEDS; seed++) {
        chain[1] = nearest(bundle, seen->view + 1, seen->shadow.values, VERTICAL_WEIGHT, seen->shadow.radius,
                           least, reach);
        if (chain[1] < 0)
            break;
        least = distance_to(&bundle->observations[chain[1]], seen->shadow.values, VERTICAL_WEIGHT) + 1e-9;
        const int length = follow(bundle, chain, width);
        if (length > best_length) {
            best_length = length;
            best_second = chain[1];
        }
    }
    chain[1] = best_second;
    return best_length ? follow(bundle, chain, width) : 0;
}

struct track {
    int label, length;
};

static int compare_tracks(const void *left, const void *right)
{
    const struct track *a = left, *b = right;
    return a->length != b->length ? b->length - a->length : a->label - b->label;
}

/* While linking, an observation's `ball` holds the label of its track. */
int tracks_link(struct bundle *bundle, double width)
{
    int *chain = calloc((size_t)bundle->view_count + 2, sizeof *chain);
    struct track *tracks = calloc((size_t)bundle->observation_count + 1, sizeof *tracks);
    int count = chain && tracks ? 0 : -1;
    for (int i = 0; count >= 0 && i < bundle->observation_count; i++) {
        if (bundle->observations[i].ball != NO_BALL || bundle->observations[i].view + 1 == bundle->view_count)
            continue;
        const int length = best_chain(bundle, i, width, chain);
        if (length < LEAST_TRACK_VIEWS)
            continue;
        for (int j = 0; j < length; j++)
            bundle->observations[chain[j]].ball = count;
        tracks[count] = (struct track){count, length};
        count++;
    }
    if (count > 0)
        qsort(tracks, (size_t)count, sizeof *tracks, compare_tracks);
    count = int_min(count, MOST_BALLS);
    for (int i = 0; i < bundle->observation_count; i++) {
        struct observation *seen = &bundle->observations[i];
        for (int track = 0; track < count; track++)
            if (seen->ball == tracks[track].label)
                seen->track = track;
        seen->ball = seen->track;
    }
    free(chain);
    free(tracks);
    return count;
}

/* The radius in mm that a ball's shadows imply, on average; 0 if it has none. */
static double radius_mm_of(const struct bundle *bundle, const struct camera *camera, int ball)
{
    double sum = 0, place[MEASURES];
    int count = 0;
    for (int i = 0; i < bundle->observation_count; i++) {
        const struct observation *seen = &bundle->observations[i];
        if (seen->ball != ball)
            continue;
        sum += seen->shadow.radius /
               camera_project(camera, &bundle->views[seen->view], bundle->unknowns.balls[ball], 0, place);
        count++;
    }
    return sum / int_max(count, 1);
}

static void reassign_shadows(struct bundle *bundle, int ball, int new_ball)
{
    for (int i = 0; i < bundle->observation_count; i++)
        if (bundle->observations[i].ball == ball)
            bundle->observations[i].ball = new_ball;
}

/* Replaces a ball's shadows with the free ones that lie where it projects, and returns their number. */
static int claim_shadows(struct bundle *bundle, const struct camera *camera, int ball)
{
    const double radius_mm = radius_mm_of(bundle, camera, ball);
    int count = 0;
    reassign_shadows(bundle, ball, NO_BALL);
    for (int view = 0; view < bundle->view_count; view++) {
        double place[MEASURES];
        const double radius =
            radius_mm * camera_project(camera, &bundle->views[view], bundle->unknowns.balls[ball], 0, place);
        const double reach = fmin(bundle->bin + 0.2 * radius + 4 * bundle->scatter_px, 2 * radius);
        const int found = nearest(bundle, view, place, 1, radius, 0, reach);
        if (found >= 0) {
            bundle->observations[found].ball = ball;
            count++;
        }
    }
    return count;
}

/* An earlier ball that this one would intersect, or NO_BALL. Where the geometry fits only roughly, part of a
 * ball's shadows may lie out of its reach, and give rise to a twin. */
static int twin_of(const struct bundle *bundle, const struct camera *camera, int ball)
{
    const double radius_mm = radius_mm_of(bundle, camera, ball), *own = bundle->unknowns.balls[ball];
    for (int earlier = 0; earlier < ball; earlier++) {
        const double *other = bundle->unknowns.balls[earlier];
        if (hypot(hypot(own[BALL_X] - other[BALL_X], own[BALL_Y] - other[BALL_Y]),
                  own[BALL_Z] - other[BALL_Z]) < 1.2 * radius_mm)
            return earlier;
    }
    return NO_BALL;
}

/* Locating a ball and claiming its shadows take turns, since a short track gives only a rough position. */
static bool gather_ball(struct bundle *bundle, const struct camera *camera, int track, struct span seed)
{
    enum { MOST_ROUNDS = 8 };
    const int ball = bundle->ball_count;
    int count = 0;
    for (int i = 0, place = 0; i < bundle->observation_count; i++) {
        struct observation *seen = &bundle->observations[i];
        if (seen->track == track && seen->ball == NO_BALL && span_holds(seed, place++)) {
            seen->ball = ball;
            count++;
        }
    }
    for (int round = 0, before = 0; round < MOST_ROUNDS && count != before && count > 2; round++) {
        before = round ? count : 0;
        bundle_triangulate(bundle, ball);
        count = claim_shadows(bundle, camera, ball);
    }
    const int twin = count > 2 ? twin_of(bundle, camera, ball) : NO_BALL;
    if (twin == NO_BALL && count >= fmax(LEAST_BALL_VIEWS, LEAST_BALL_SHARE * bundle->view_count))
        return true;
    reassign_shadows(bundle, ball, twin);
    return false;
}

/* A track may have jumped from one ball to another where they cross. So each is tried whole first, and then
 * what is left of it in pieces. */
void tracks_gather_balls(struct bundle *bundle, int track_count)
{
    const struct camera camera = bundle_camera(bundle);
    const int piece = int_max(bundle->view_count / 12, 4);
    bundle->ball_count = 0;
    for (int i = 0; i < bundle->observation_count; i++)
        bundle->observations[i].ball = NO_BALL;
    for (int track = 0; track < track_count; track++)
        bundle->ball_count += gather_ball(bundle, &camera, track, (struct span){0, bundle->view_count});
    for (int track = 0; track < track_count; track++)
        for (int first = 0; first < bundle->view_count && bundle->ball_count < MOST_BALLS; first += piece)
            bundle->ball_count += gather_ball(bundle, &camera, track, (struct span){first, piece});
}

/* Whether the shadow of any ball but the observation's own overlaps it. */
static bool is_overlapped(const struct bundle *bundle, const struct camera *camera, const double *radii_mm,
                          const struct observation *seen)
{
    for (int other = 0; other < bundle->ball_count; other++) {
        double place[MEASURES];
        const double scale =
            camera_project(camera, &bundle->views[seen->view], bundle->unknowns.balls[other], 0, place);
        if (other != seen->ball &&
            distance_to(seen, place, 1) < 0.9 * seen->shadow.radius + scale * radii_mm[other])
            return true;
    }
    return false;
}

/* Whether a ball was seen in enough of the views that should show it whole and alone. */
static bool is_real(const struct bundle *bundle, const struct camera *camera, const double *radii_mm,
                    int ball)
{
    int expected = 0, seen = 0;
    for (int view = 0; view < bundle->view_count; view++) {
        struct observation due = {.view = view, .ball = ball};
        const double *place = due.shadow.values;
        const double radius = due.shadow.radius =
            radii_mm[ball] *
            camera_project(camera, &bundle->views[view], bundle->unknowns.balls[ball], 0, due.shadow.values);
        bool is_due = true;
        for (int m = MEASURE_X; m <= MEASURE_Y; m++)
            is_due = is_due && place[m] - radius > bundle->image_min[m] &&
                     place[m] + radius < bundle->image_max[m];
        expected += is_due && !is_overlapped(bundle, camera, radii_mm, &due);
    }
    for (int i = 0; i < bundle->observation_count; i++)
        seen += bundle->observations[i].ball == ball;
    return seen >= LEAST_SEEN_SHARE * expected;
}

void tracks_drop_false_balls(struct bundle *bundle)
{
    const struct camera camera = bundle_camera(bundle);
    double radii_mm[MOST_BALLS];
    int new_index[MOST_BALLS], count = 0;
    for (int ball = 0; ball < bundle->ball_count; ball++)
        radii_mm[ball] = radius_mm_of(bundle, &camera, ball);
    for (int ball = 0; ball < bundle->ball_count; ball++)
        new_index[ball] = is_real(bundle, &camera, radii_mm, ball) ? count++ : NO_BALL;
    for (int ball = 0; ball < bundle->ball_count; ball++)
        if (new_index[ball] != NO_BALL)
            memmove(bundle->unknowns.balls[new_index[ball]], bundle->unknowns.balls[ball],
                    sizeof bundle->unknowns.balls[ball]);
    for (int i = 0; i < bundle->observation_count; i++)
        if (bundle->observations[i].ball != NO_BALL)
            bundle->observations[i].ball = new_index[bundle->observations[i].ball];
    bundle->ball_count = count;
}

int tracks_drop_overlaps(struct bundle *bundle)
{
    const struct camera camera = bundle_camera(bundle);
    double radii_mm[MOST_BALLS];
    for (int ball = 0; ball < bundle->ball_count; ball++)
        radii_mm[ball] = radius_mm_of(bundle, &camera, ball);
    int unexplained = 0;
    for (int i = 0; i < bundle->observation_count; i++) {
        struct observation *seen = &bundle->observations[i];
        if (is_overlapped(bundle, &camera, radii_mm, seen))
            seen->ball = NO_BALL;
        else
            unexplained += seen->ball == NO_BALL && seen->track != NO_BALL;
    }
    return unexplained;
}
