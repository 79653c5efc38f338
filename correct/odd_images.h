/* Finds the flats or darks that do not belong with the others: taken with the beam off or on, with the sample
 * in view or another exposure, or garbled. */
#ifndef FDK_CORRECT_ODD_IMAGES_H
#define FDK_CORRECT_ODD_IMAGES_H

#include "correct/image_pass.h"

enum { THUMBNAIL_SIDE = 12, THUMBNAIL_BLOCKS = THUMBNAIL_SIDE * THUMBNAIL_SIDE };

/* An image reduced to the means of blocks, in raw counts. */
struct thumbnail {
    int across, down;
    float blocks[THUMBNAIL_BLOCKS]; /* NaN where no pixel is finite */
    float level;                    /* of its bright parts */
    float noise;                    /* the standard deviation from pixel to pixel */
    float block_noise;              /* what that leaves in a block */
    bool is_odd;
};

void thumbnail_make(const struct scan *scan, const struct source *series, const void *samples,
                    struct thumbnail *thumbnail);

struct field_images {
    struct thumbnail *thumbnails;
    int count;
    bool is_dark;
    float dark_level; /* for flats */
    /* odd_images_mark() */
    int odd_count;
    float usual_level;
};

/* Never marks all. Where the images disagree, it reads the first view to tell which suit the scan. */
bool odd_images_mark(const struct workbench *bench, struct field_images *images, struct error *error);

#endif
