/* The questions that a survey asks of the views. Private to the survey*.c files. */
#ifndef FDK_CORRECT_SURVEY_STEPS_H
#define FDK_CORRECT_SURVEY_STEPS_H

#include "correct/survey.h"

/* Views are reduced to the means of blocks, which noise and bad pixels hardly move. */
struct blocks {
    const struct scan *scan;
    const struct calibration *calibration;
    bool finds_air_level, skips_zingers;
    int view_count, across, down;
    double *means;    /* view, block row, block column */
    double *edges[2]; /* view, block row */
    double *rims[2];  /* likewise, the outermost blocks */
    double brightest_samples[SURVEY_VIEWS];
    double magnitudes[SURVEY_VIEWS];
    float tops[SURVEY_VIEWS]; /* the greatest raw sample, and how many pixels have it */
    size_t top_counts[SURVEY_VIEWS];
    float noises[SURVEY_VIEWS]; /* of the other raw samples */
    double *scratch;            /* for one view's blocks */
    struct air_cells *cells;    /* for each view */
    int first_lit;              /* among the views */
};

/* Moves the numbers to the front, sorted, and returns how many there are. */
size_t blocks_sort_numbers(double *values, size_t count);
double blocks_air_level(const double *sorted, size_t count);

/* Also sets the blocks of black views to NaN, and first_lit. */
double blocks_agree_on_air_level(struct blocks *blocks);

double blocks_attenuation(const struct blocks *blocks, const struct survey *survey, double mean);

/* Sets is_truncated and lacks_air, once the air level and the densest are known. It overwrites the means. */
void blocks_judge_edges(struct blocks *blocks, struct survey *survey);

bool blocks_look_inverted(const struct blocks *blocks);

/* The first sees each view, and the second draws the conclusion. */
void blocks_find_top(struct blocks *blocks, int view, const void *samples);
void blocks_find_saturation(const struct blocks *blocks, struct survey *survey);

#endif
