#include "fit/orbits/trials.h"

#include <stdlib.h>
#include <string.h>

/* In units: the step of the finite differences, the longest step of the fit, and that at which it has
 * converged. */
static const double PROBE = 0.3, LONGEST_STEP = 1, SHORTEST_STEP = 0.004;

/* In units. Aliasing in the coarse images biases a fit by about the first. An unknown with a larger
 * uncertainty than the second counts as undetermined. */
static const double LEAST_UNCERTAINTY = 0.006, MOST_UNCERTAINTY = 0.5;

/* The best of some hundred trials reaches about half of this on pure noise. */
static const double LEAST_EVIDENCE = 9;

enum { MOST_ITERATIONS = 10, MOST_PROBES = 1 + MOST_UNKNOWNS * (MOST_UNKNOWNS + 1) };

struct measuring {
    const struct pose_family *family;
    struct trial *trials;
    int most_terms;
};

bool trial_measure(const struct pose_family *family, struct trial *trial, int most_terms, struct error *error)
{
    const int count = family->consistency->stacks[0]->view_count;
    struct pose *poses = calloc((size_t)count, sizeof *poses);
    if (!poses)
        return OUT_OF_MEMORY(error, "the poses");
    for (int image = 0; image < count; image++)
        poses[image] = family->pose_of(family->context, trial->values, image);
    const bool ok = consistency_measure(family->consistency, poses, most_terms, &trial->mismatch, error);
    free(poses);
    return ok;
}

static bool measure_trial(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct measuring *measuring = context;
    return trial_measure(measuring->family, &measuring->trials[index], measuring->most_terms, error);
}

bool trials_measure(const struct pose_family *family, struct trial *trials, int count, int most_terms,
                    struct error *error)
{
    return pool_run(family->pool, measure_trial, &(struct measuring){family, trials, most_terms}, count,
                    error);
}

bool trial_search(const struct pose_family *family, int unknown, double step, int reach, struct trial *trial,
                  struct error *error)
{
    const int count = 2 * reach + 1;
    struct trial *trials = calloc((size_t)count, sizeof *trials);
    if (!trials)
        return OUT_OF_MEMORY(error, "the alignment");
    for (int i = 0; i < count; i++) {
        const int steps = i % 2 ? (i + 1) / 2 : -i / 2;
        trials[i] = *trial;
        trials[i].values[unknown] += steps * step;
    }
    const bool ok = trials_measure(family, trials, count, SEARCH_TERMS, error);
    /* Nearer places come first, and yield only to a clear gain, so that an unknown without effect stays. */
    for (int i = 0; ok && i < count; i++)
        if (i == 0 || mismatch_evidence(&trials[i].mismatch) > 1.02 * mismatch_evidence(&trial->mismatch))
            *trial = trials[i];
    free(trials);
    return ok;
}

bool trial_has_support(const struct trial *trial)
{
    return mismatch_evidence(&trial->mismatch) > LEAST_EVIDENCE;
}

/* The misfit about a point, in units. */
struct quadratic {
    double slopes[MISMATCH_GROUPS][MOST_UNKNOWNS]; /* each group's part of the gradient */
    double curvatures[MOST_UNKNOWNS][MOST_UNKNOWNS];
};

/* Differences of the misfit itself leave the noise out of the curvature, which a Jacobian's square would not.
 */
static bool probe(const struct pose_family *family, const double *units, struct trial *middle,
                  struct quadratic *model, struct error *error)
{
    struct trial trials[MOST_PROBES] = {*middle};
    int places[MOST_UNKNOWNS][MOST_UNKNOWNS] = {{0}}, count = 1;
    for (int i = 0; i < MOST_UNKNOWNS; i++)
        for (int j = 0; j <= i; j++)
            for (int sign = 1; units[i] != 0 && units[j] != 0 && sign >= -1; sign -= 2, count++) {
                places[i][j] = sign > 0 ? count : places[i][j];
                trials[count] = *middle;
                trials[count].values[i] += sign * PROBE * units[i];
                trials[count].values[j] += j < i ? sign * PROBE * units[j] : 0;
            }
    if (!trials_measure(family, trials, count, FIT_TERMS, error))
        return false;
    *middle = trials[0];
    *model = (struct quadratic){0};
    const double misfit = mismatch_misfit(&middle->mismatch);
    double signal = 1e-30;
    for (int group = 0; group < MISMATCH_GROUPS; group++)
        signal += middle->mismatch.signals[group];
    for (int i = 0; i < MOST_UNKNOWNS; i++)
        for (int j = i; j >= 0; j--) {
            if (!places[i][j])
                continue;
            const struct mismatch *up = &trials[places[i][j]].mismatch,
                                  *down = &trials[places[i][j] + 1].mismatch;
            const double along = (mismatch_misfit(up) + mismatch_misfit(down) - 2 * misfit) / (PROBE * PROBE);
            model->curvatures[i][j] = model->curvatures[j][i] =
                j == i ? along : (along - model->curvatures[i][i] - model->curvatures[j][j]) / 2;
            for (int group = 0; j == i && group < MISMATCH_GROUPS; group++)
                model->slopes[group][i] = (up->residuals[group] - down->residuals[group] -
                                           misfit * (up->signals[group] - down->signals[group])) /
                                          (2 * PROBE * signal);
        }
    return true;
}

/* Gauss-Jordan elimination. An unknown without a positive pivot gets a row and a column of zeros. */
static void invert(const struct quadratic *model, double inverse[MOST_UNKNOWNS][MOST_UNKNOWNS])
{
    memcpy(inverse, model->curvatures, sizeof model->curvatures);
    for (int k = 0; k < MOST_UNKNOWNS; k++) {
        const double per_pivot = inverse[k][k] > 1e-9 ? 1 / inverse[k][k] : 0;
        inverse[k][k] = 1;
        for (int j = 0; j < MOST_UNKNOWNS; j++)
            inverse[k][j] *= per_pivot;
        for (int i = 0; i < MOST_UNKNOWNS; i++) {
            const double factor = i == k ? 0 : inverse[i][k];
            inverse[i][k] = i == k ? inverse[i][k] : 0;
            for (int j = 0; j < MOST_UNKNOWNS; j++)
                inverse[i][j] -= factor * inverse[k][j];
        }
    }
}

/* Each group's part of Newton's step for one unknown. Their sum is the step, and their scatter its
 * uncertainty. */
static double step_of(const struct quadratic *model, const double *inverse_row, double *uncertainty)
{
    double sum = 0, squares = 0;
    for (int group = 0; group < MISMATCH_GROUPS; group++) {
        double part = 0;
        for (int j = 0; j < MOST_UNKNOWNS; j++)
            part -= inverse_row[j] * model->slopes[group][j];
        sum += part;
        squares += part * part;
    }
    *uncertainty =
        hypot(sqrt(fmax(squares - sum * sum / MISMATCH_GROUPS, 0) * MISMATCH_GROUPS / (MISMATCH_GROUPS - 1)),
              LEAST_UNCERTAINTY);
    return sum;
}

/* Returns the longest step. What is left of a step counts as uncertain. */
static double take_step(const struct quadratic *model, const double *units, struct trial_fit *fit)
{
    double inverse[MOST_UNKNOWNS][MOST_UNKNOWNS], longest = 0;
    invert(model, inverse);
    for (int i = 0; i < MOST_UNKNOWNS; i++) {
        fit->uncertainties[i] = fit->alone[i] = INFINITY;
        for (int j = 0; j < MOST_UNKNOWNS; j++)
            fit->curvatures[i][j] =
                units[i] * units[j] != 0 ? model->curvatures[i][j] / (units[i] * units[j]) : 0;
        if (units[i] == 0)
            continue;
        double own[MOST_UNKNOWNS] = {0}, uncertainty = 0, alone = 0;
        own[i] = 1 / fmax(model->curvatures[i][i], 1e-9);
        const double downhill = step_of(model, own, &alone);
        const double step = inverse[i][i] > 0 ? step_of(model, inverse[i], &uncertainty) : downhill;
        fit->trial.values[i] += fmin(fmax(step, -LONGEST_STEP), LONGEST_STEP) * units[i];
        longest = fmax(longest, fabs(step));
        if (inverse[i][i] > 0) {
            fit->uncertainties[i] = hypot(uncertainty, step) * units[i];
            fit->alone[i] = hypot(alone, step) * units[i];
        }
    }
    return longest;
}

bool trial_fit(const struct pose_family *family, const double units[MOST_UNKNOWNS], struct trial_fit *fit,
               struct error *error)
{
    const struct trial start = fit->trial;
    for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
        struct quadratic model;
        if (!probe(family, units, &fit->trial, &model, error))
            return false;
        if (take_step(&model, units, fit) < SHORTEST_STEP)
            break;
    }
    /* The last unknowns are the first to be given up. */
    for (int i = MOST_UNKNOWNS - 1; i >= 0; i--)
        if (units[i] != 0 && !(fit->uncertainties[i] < MOST_UNCERTAINTY * units[i])) {
            int worst = i;
            for (int j = 0; j < i; j++)
                worst = units[j] != 0 &&
                                fit->uncertainties[j] / units[j] > fit->uncertainties[worst] / units[worst]
                            ? j
                            : worst;
            double fewer[MOST_UNKNOWNS];
            memcpy(fewer, units, sizeof fewer);
            fewer[worst] = 0;
            fit->trial = start;
            return trial_fit(family, fewer, fit, error);
        }
    return true;
}
