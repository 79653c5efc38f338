/* Publishes a result of two files, a header that names its data, so that the header's name leads to a whole
 * result at every instant.
 *
 * No call renames two files at once. So the old data gets a second name, DATA.replaced, and the old header is
 * made to name that. The new data can then take its name unnoticed, and renaming the new header changes the
 * result. */
#include "io/result/place.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/result/companion.h"
#include "io/text/header.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ASIDE_ENDING ".replaced"

/* A hard link, or a copy on file systems that have none, such as exFAT. Succeeds if there is no such file. */
static bool duplicate(const char *from, const char *to, struct error *error)
{
    if (!os_remove(to) && errno != ENOENT)
        return FILE_ERROR(error, errno, "remove", to);
    if (os_hard_link(from, to) || errno == ENOENT)
        return true;
    struct input_file file;
    if (!input_open(from, &file, error))
        return false;
    int descriptor = -1;
    const bool ok =
        output_create(to, &descriptor, error) &&
        output_close(descriptor, to,
                     os_copy(file.descriptor, descriptor) || FILE_ERROR(error, errno, "write", to), error);
    input_close(&file);
    return ok;
}

/* Where the data's name ends in a header's text, as the last word of a line; or NULL. */
static const char *find_end_of_name(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if (at > text && strchr("= /\\", at[-1]) && strchr("\r\n", at[strlen(name)]))
            return at + strlen(name);
    return NULL;
}

/* Leaves `old_text` NULL if no header names the data: there is none, or an earlier run has come this far. */
static bool set_old_data_aside(const struct result_place *header, const struct result_place *data,
                               const char *data_path, const char *aside, char **old_text, struct error *error)
{
    struct path_facts facts;
    char *text = NULL;
    if (!path_examine(header->name, &facts, error) ||
        (facts.exists && !header_text_read(header->name, &text, error)))
        return false;
    const char *end = text ? find_end_of_name(text, path_name(data_path)) : NULL;
    if (!end) {
        free(text);
        return true;
    }
    *old_text = text;
    char *redirected = text_format("%.*s" ASIDE_ENDING "%s", (int)(end - text), text, end);
    const bool ok = (redirected || OUT_OF_MEMORY(error, header->name)) &&
                    duplicate(data->name, aside, error) && parent_sync(aside, error) &&
                    result_file_replace(header->name, redirected, strlen(redirected), error) &&
                    parent_sync(header->name, error);
    free(redirected);
    return ok;
}

static bool take_name(const struct result_place *place, struct error *error)
{
    return os_rename(place->partial, place->name) || FILE_ERROR(error, errno, "replace", place->name);
}

/* After a failure, puts the old files back as far as it can. The old result is whole after each step. */
static void restore(const struct result_place *header, const struct result_place *data, bool has_moved_data,
                    const char *aside, const char *old_text)
{
    struct error ignored;
    if (has_moved_data &&
        !(os_rename(data->name, data->partial) && (!old_text || duplicate(aside, data->name, &ignored))))
        return;
    if (old_text && parent_sync(data->name, &ignored) &&
        result_file_replace(header->name, old_text, strlen(old_text), &ignored) &&
        parent_sync(header->name, &ignored))
        os_remove(aside);
}

static bool is_ready(const struct result_place *place, struct error *error)
{
    return output_sync(place->descriptor, place->partial, error) && result_place_check_name(place, error);
}

static bool take_names(struct result_place *header, struct result_place *data, const char *data_path,
                       const char *aside, struct error *error)
{
    const bool moves_data = data->descriptor >= 0;
    if ((moves_data && !is_ready(data, error)) || !is_ready(header, error))
        return false;
    char *old_text = NULL;
    bool ok = !moves_data || (set_old_data_aside(header, data, data_path, aside, &old_text, error) &&
                              take_name(data, error));
    const bool has_moved_data = ok && moves_data;
    ok = ok && parent_sync(data->name, error) && take_name(header, error);
    if (ok) {
        result_place_release(data);
        result_place_release(header);
    } else {
        restore(header, data, has_moved_data, aside, old_text);
    }
    free(old_text);
    return ok;
}

bool result_pair_publish(struct result_place *header, struct result_place *data, const char *data_path,
                         struct error *error)
{
    char *aside = text_format("%s" ASIDE_ENDING, data_path);
    const bool ok = (aside || OUT_OF_MEMORY(error, "a path")) &&
                    (header->descriptor < 0 || take_names(header, data, data_path, aside, error)) &&
                    parent_sync(header->name, error);
    if (ok && header->overwrite)
        os_remove(aside);
    free(aside);
    return ok;
}
