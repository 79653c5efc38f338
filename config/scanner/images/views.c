#include "config/scanner/images/views.h"

#include "config/scanner/images/search.h"

#include <stdlib.h>

static bool list_field(const struct file_set *set, const char *key, struct text_list *paths,
                       struct error *error)
{
    return set->count == 0 || file_set_list_with_raw(set, paths, error) || WITHIN(error, "%s", key);
}

/* Lists the user's projections.files, without any that are flat or dark fields. */
static bool list_user_files(struct import *import, const struct user_keys *user, struct error *error)
{
    struct text_list *paths = &import->files;
    struct text_list others = {0};
    char gap[1024] = "";
    const bool has_fields = list_field(&user->flats, "projections.flats", &others, error) &&
                            list_field(&user->darks, "projections.darks", &others, error);
    const bool ok =
        has_fields &&
        (user->raw.size[0] ? file_set_list_with_raw : file_set_list)(&user->files, paths, error) &&
        file_set_exclude(paths, &others, error) &&
        (paths->count > 0 || REFUSE(error, "every file that it names is a flat field or a dark field")) &&
        (user->files.is_list || numbering_check_series(paths, gap, sizeof gap, error)) &&
        (!gap[0] || user->allow_gaps || user->has_angles ||
         REFUSE(error, "%s; restore what is missing, or set projections.allow_gaps", gap));
    text_list_free(&others);
    if (ok && gap[0] && !user->has_angles)
        import_note(import, NOTE_WARNING,
                    "the images in projections.files get the file's angles in order, whatever their numbers; "
                    "without that key, each would keep its own angle. %s",
                    gap);
    return ok || (has_fields && WITHIN(error, "projections.files"));
}

/* Whether this entry repeats the first projection a whole turn later, within 0.3 steps. */
static bool closes_turn(const struct import *import, int entry)
{
    if (import->poses || entry < 3)
        return false;
    const double turn_deg = entry < import->entry_count ? import->angles_deg[entry] - import->angles_deg[0]
                                                        : entry * import->step_deg;
    return fabs(remainder(turn_deg, 360)) < 0.3 * fabs(import->step_deg);
}

static int fewest_images(const struct import *import)
{
    const bool may_lack_last = import->numbered.may_lack_last || closes_turn(import, import->view_count - 1);
    return int_min(import->view_count - may_lack_last, import->entry_count);
}

static int most_images(const struct import *import)
{
    return int_max(import->entry_count, import->view_count + closes_turn(import, import->view_count));
}

/* Checks that each projection has an image. With `allow_gaps`, it removes the entries of those that have
 * none. */
static bool close_gaps(struct import *import, const int *places, bool allow_gaps, struct error *error)
{
    const int count = import->files.count, fewest = fewest_images(import);
    char *const *files = import->files.items;
    if (places[count - 1] >= most_images(import))
        return REFUSE(
            error,
            "the file states %d projections, but the images go on to %s; are they those of another scan?",
            import->view_count, files[count - 1]);
    int present = 0;
    while (present < count && places[present] == present)
        present++;
    if (present == count && count >= fewest)
        return true;
    if (!allow_gaps)
        return REFUSE(error,
                      "the file states %d projections, but the image %s %s is missing (%d are there); "
                      "restore what is missing, "
                      "or set projections.allow_gaps",
                      import->view_count, present ? "after" : "before", files[int_max(present - 1, 0)],
                      count);
    int kept = 0;
    for (; kept < count && places[kept] < import->entry_count; kept++) {
        import->angles_deg[kept] = import->angles_deg[places[kept]];
        if (import->shifts_px)
            import->shifts_px[kept] = import->shifts_px[places[kept]];
        if (import->poses)
            import->poses[kept] = import->poses[places[kept]];
    }
    const bool ends_with_repeat = places[count - 1] >= import->view_count;
    import_note(import, NOTE_WARNING, "only %d of the %d projections were found; each keeps its own angle",
                count - ends_with_repeat, import->view_count);
    import->entry_count = kept;
    import->view_count = count;
    return kept > 0 || REFUSE(error, "none of the projections has an image");
}

/* Checks the number of images against the file's, and leaves out a last one that repeats the first. A page of
 * a multi-page file cannot be left out. */
static bool count_views(struct import *import, const struct user_keys *user, int pages_per_file,
                        int *used_files, struct error *error)
{
    const int count = (int)size_min(size_times(import->files.count, pages_per_file), MOST_VIEWS + 1);
    int used = int_min(count, import->entry_count);
    *used_files = import->files.count;
    if (count < fewest_images(import) || count > most_images(import) ||
        (pages_per_file > 1 && used < count)) {
        if (!user->has_angles)
            return REFUSE(
                error,
                "the file states %d projections, but there are %d images from %s on; to use those, give "
                "geometry.angles_deg as well",
                import->view_count, count, import->files.items[0]);
        import_note(import, NOTE_WARNING, "the file states %d projections, but there are %d images",
                    import->view_count, count);
        return true;
    }
    if (pages_per_file > 1 || user->keeps_last || user->count == count) {
        import->entry_count = used;
        return true;
    }
    used -= used == count && closes_turn(import, used - 1);
    if (used == count - 1)
        import_note(import, NOTE_NOTICE, "%s repeats the first projection, and is left out",
                    path_name(import->files.items[used]));
    else if (used < import->view_count && !import->poses && !closes_turn(import, used))
        import_note(import, NOTE_WARNING, "the file states %d projections, but the last is not there",
                    import->view_count);
    *used_files = import->entry_count = used;
    return true;
}

static bool take_image_size(struct import *import, const struct image_page *first, struct error *error)
{
    if (!(import->importer->use_first_image ? import->importer->use_first_image(first, import, error)
                                            : import_check_size(import, first, error)))
        return false;
    import->columns = first->format.columns;
    import->rows = first->format.rows;
    return true;
}

bool views_find(struct import *import, const struct user_keys *user, int *used_files, struct error *error)
{
    int *places = NULL;
    struct page_list list = {0};
    const struct raw_layout *raw = user->raw.size[0] ? &user->raw : import->raw.size[0] ? &import->raw : NULL;
    const bool ok =
        (user->files.count ? list_user_files(import, user, error) : search_images(import, &places, error)) &&
        image_index_or_raw(import->files.items[0], raw, &list, error) &&
        take_image_size(import, list.pages, error) &&
        (!places || list.count > 1 || close_gaps(import, places, user->allow_gaps, error)) &&
        count_views(import, user, list.count, used_files, error);
    page_list_free(&list);
    free(places);
    return ok;
}

bool views_assume(struct import *import, int columns, int rows, struct error *error)
{
    const struct image_page page = {.path = "simulation.detector",
                                    .format = {columns, rows, SAMPLE_UINT16, "uint16"}};
    import->entry_count = int_min(import->entry_count, import->view_count);
    return take_image_size(import, &page, error);
}
