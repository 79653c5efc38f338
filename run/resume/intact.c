#include "run/resume/intact.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/volume/reader.h"

#include <stdlib.h>
#include <string.h>

/* A new string. A folder of slices may hold the user's own images too. */
static char *readable_path(const char *output_path)
{
    if (volume_is_named_as_volume(output_path) || !path_is_folder(output_path))
        return strdup(output_path);
    char *folder = pattern_of_literal(output_path, strlen(output_path));
    char *pattern = folder ? path_within(folder, "slice_*[0-9].tif") : NULL;
    free(folder);
    return pattern;
}

bool result_check_intact(const char *output_path, const cJSON *saved_config, bool *is_intact,
                         struct error *error)
{
    double size[3];
    for (int axis = 0; axis < 3; axis++)
        size[axis] = cJSON_GetNumberValue(cJSON_GetArrayItem(json_find(saved_config, "volume.size"), axis));
    /* Larger slices can be written, but not opened. */
    *is_intact = !(size[0] * size[1] <= IMAGE_MOST_PIXELS);
    if (*is_intact)
        return true;
    char *path = readable_path(output_path);
    struct volume_reader *reader = NULL;
    const bool is_open = (path || OUT_OF_MEMORY(error, "a path")) && volume_reader_open(path, &reader, error);
    *is_intact = is_open && volume_reader_facts(reader)->grid.size[2] >= size[2];
    volume_reader_close(reader);
    free(path);
    return is_open || error->kind == ERROR_REFUSED;
}
