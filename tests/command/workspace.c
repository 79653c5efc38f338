#include "tests/command/workspace.h"

#include <stdio.h>
#include <stdlib.h>
#include <tiffio.h>

static void write_config(int views)
{
    char text[1024];
    snprintf(text, sizeof text,
             "{\"projections\": {\"files\": \"raw/view_*.tif\", \"flats\": \"raw/flat_*.tif\",\n"
             "                 \"darks\": \"raw/dark_*.tif\", \"count\": %d},\n"
             " \"geometry\": {\"source_to_axis_mm\": 200, \"source_to_detector_mm\": 400, \"pixel_mm\": 1,\n"
             "              \"angles_deg\": {\"range\": 360}},\n"
             " \"output\": {\"path\": \"volume.tif\"},\n"
             " \"compute\": {\"devices\": \"cpu\"},\n"
             " \"simulation\": {\"detector\": [40, 32],\n"
             "                \"phantom\": [{\"radii_mm\": 7, \"attenuation_per_mm\": 0.02}]}}\n",
             views);
    write_text("scan.json", text);
}

void simulate_ball(void)
{
    write_config(36);
    program_succeed("simulate scan.json");
}

const char *simulate_long_job(void)
{
    write_config(720);
    program_succeed("simulate scan.json");
    return "scan.json --set volume.size=[192,192,192] --set volume.voxel_mm=0.07 --set compute.threads=1 "
           "--set compute.slabs=48";
}

float middle_voxel(const char *path, int page)
{
    TIFF *tiff = TIFFOpen(path, "r");
    uint32_t columns = 0, rows = 0;
    require(tiff && TIFFSetDirectory(tiff, (tdir_t)page) &&
                TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &columns) &&
                TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &rows),
            "%s has no page %d", path, page);
    assert_int_equal(TIFFScanlineSize(tiff), columns * sizeof(float));
    float *line = allocate_zeroed(columns, sizeof *line);
    assert_int_equal(TIFFReadScanline(tiff, line, rows / 2, 0), 1);
    const float voxel = line[columns / 2];
    free(line);
    TIFFClose(tiff);
    return voxel;
}
