/* Reconstructs a ball from projections in memory, and prints its attenuation.
 *
 *     cc ball.c $(pkg-config --cflags --libs fdkrecon) -lm -o ball
 */
#include <fdkrecon.h>

#include <math.h>
#include <stdio.h>

enum { PROJECTIONS = 120, PIXELS = 64, VOXELS = 48 };

static const char CONFIG[] =
    "{\"projections\": {\"values\": \"attenuation\"},"
    " \"geometry\": {\"source_to_axis_mm\": 200, \"source_to_detector_mm\": 400, \"pixel_mm\": 1,"
    "                \"angles_deg\": {\"range\": 360}},"
    " \"volume\": {\"size\": [48, 48, 48], \"voxel_mm\": 0.5}}";

static float projections[PROJECTIONS][PIXELS][PIXELS], volume[VOXELS][VOXELS][VOXELS];

/* The line integral through a ball at the origin, of 10 mm radius and 0.02/mm, to a point on the detector. */
static double line_integral(double u_mm, double v_mm)
{
    const double off_centre_mm = hypot(u_mm, v_mm);
    const double miss_mm = 200 * off_centre_mm / hypot(400, off_centre_mm);
    return 0.02 * 2 * sqrt(fmax(10 * 10 - miss_mm * miss_mm, 0));
}

static void print_message(void *user, fdk_message_kind kind, const char *text)
{
    (void)user;
    fprintf(stderr, "%s%s\n", kind == FDK_MESSAGE_WARNING ? "warning: " : "", text);
}

int main(void)
{
    for (int i = 0; i < PROJECTIONS; i++)
        for (int row = 0; row < PIXELS; row++)
            for (int column = 0; column < PIXELS; column++)
                projections[i][row][column] = (float)line_integral(column - 31.5, row - 31.5);

    const fdk_array input = fdk_host_array(projections, FDK_FLOAT32, PROJECTIONS, PIXELS, PIXELS);
    const fdk_array output = fdk_host_array(volume, FDK_FLOAT32, VOXELS, VOXELS, VOXELS);
    fdk_job *job = fdk_job_create();
    fdk_job_set_config_text(job, CONFIG, NULL);
    fdk_job_set_array(job, FDK_PROJECTIONS, &input);
    fdk_job_set_array(job, FDK_VOLUME, &output);
    fdk_job_set_callbacks(job, &(fdk_callbacks){.message = print_message});

    const fdk_status status = fdk_reconstruct(NULL, job);
    if (status == FDK_OK)
        printf("%.4f/mm at the centre\n", volume[24][24][24]);
    else
        fprintf(stderr, "error: %s\n", fdk_job_error(job));
    fdk_job_destroy(job);
    return (int)status;
}
