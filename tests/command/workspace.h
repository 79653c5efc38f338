/* The scans that the program is given in the working directory, and the files that it leaves there. */
#ifndef FDK_TESTS_COMMAND_WORKSPACE_H
#define FDK_TESTS_COMMAND_WORKSPACE_H

#include "tests/command/program.h"

/* Simulates scan.json, for the CPU: 36 views of 40 x 32 pixels in raw/, of a ball of 0.02 /mm and 7 mm
 * radius. The volume goes to volume.tif, and has 40 x 40 x 32 voxels of 0.5 mm. */
void simulate_ball(void);

/* Simulates the same ball with more views, and returns the arguments of a run that takes many seconds. */
const char *simulate_long_job(void);

/* The voxel in the middle of a page of a TIFF file, as libtiff reads it. */
float middle_voxel(const char *path, int page);

#endif
