#include "config/scanner/views.h"

#include "config/scanner/search.h"
#include "io/file/file.h"

#include <stdlib.h>
#include <string.h>

static bool list_field(const struct file_set *set, const char *key, struct text_list *paths,
                       struct error *error)
{
    return set->count == 0 || file_set_list_with_raw(set, paths, error) || WITHIN(error, "%s", key);
}

static bool list_wished(struct import *import, const struct view_wishes *wishes, struct error *error)
{
    struct text_list *paths = &import->files;
    struct text_list others = {0};
    char gap[1024] = "";
    const bool has_fields = list_field(&wishes->flats, "projections.flats", &others, error) &&
                            list_field(&wishes->darks, "projections.darks", &others, error);
    const bool ok =
        has_fields &&
        (wishes->raw.size[0] ? file_set_list_with_raw : file_set_list)(&wishes->files, paths, error) &&
        file_set_exclude(paths, &others, error) &&
        (paths->count > 0 || REFUSE(error, "every file that it names is a flat or a dark")) &&
        (wishes->files.is_list || file_set_check_series(paths, gap, sizeof gap, error)) &&
        (!gap[0] || wishes->allow_gaps || wishes->has_angles ||
         REFUSE(error, "%s; restore what is missing, or set projections.allow_gaps", gap));
    text_list_free(&others);
    if (ok && gap[0] && !wishes->has_angles)
        import_remark(import, NOTE_WARNING,
                      "the files that projections.files names take its angles in order, whatever their "
                      "numbers; without that key, each would keep its own. %s",
                      gap);
    return ok || (has_fields && WITHIN(error, "projections.files"));
}

/* Whether that entry is the first view again, a turn later. */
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

/* Leaves out the entries that have no image. */
static bool close_gaps(struct import *import, const int *places, bool allow_gaps, struct error *error)
{
    const int count = import->files.count, fewest = fewest_images(import);
    char *const *files = import->files.items;
    if (places[count - 1] >= most_images(import))
        return REFUSE(error,
                      "it states %d views, but the images go on to %s; are they those of another scan?",
                      import->view_count, files[count - 1]);
    int present = 0;
    while (present < count && places[present] == present)
        present++;
    if (present == count && count >= fewest)
        return true;
    if (!allow_gaps)
        return REFUSE(
            error,
            "it states %d views, but the image %s %s is missing (%d are there); restore what is missing, "
            "or set projections.allow_gaps",
            import->view_count, present ? "after" : "before", files[int_max(present - 1, 0)], count);
    int kept = 0;
    for (; kept < count && places[kept] < import->entry_count; kept++) {
        import->angles_deg[kept] = import->angles_deg[places[kept]];
        if (import->shifts_px)
            import->shifts_px[kept] = import->shifts_px[places[kept]];
        if (import->poses)
            import->poses[kept] = import->poses[places[kept]];
    }
    const bool ends_with_repeat = places[count - 1] >= import->view_count;
    import_remark(import, NOTE_WARNING, "only %d of its %d views are there; each keeps its own angle",
                  count - ends_with_repeat, import->view_count);
    import->entry_count = kept;
    import->view_count = count;
    return kept > 0 || REFUSE(error, "none of its views has an image");
}

/* Only whole files can be left out. */
static bool count_views(struct import *import, const struct view_wishes *wishes, int pages_per_file,
                        int *used_files, struct error *error)
{
    const int count = (int)size_min(size_times(import->files.count, pages_per_file), MOST_VIEWS + 1);
    int used = int_min(count, import->entry_count);
    *used_files = import->files.count;
    if (count < fewest_images(import) || count > most_images(import) ||
        (pages_per_file > 1 && used < count)) {
        if (!wishes->has_angles)
            return REFUSE(error,
                          "it states %d views, but there are %d images from %s on; to use those, give "
                          "geometry.angles_deg as well",
                          import->view_count, count, import->files.items[0]);
        import_remark(import, NOTE_WARNING, "it states %d views, but there are %d images", import->view_count,
                      count);
        return true;
    }
    if (pages_per_file > 1 || wishes->keeps_last || wishes->count == count) {
        import->entry_count = used;
        return true;
    }
    used -= used == count && closes_turn(import, used - 1);
    if (used == count - 1)
        import_remark(import, NOTE_NOTICE, "%s repeats the first view, and is left out",
                      path_name(import->files.items[used]));
    else if (used < import->view_count && !import->poses && !closes_turn(import, used))
        import_remark(import, NOTE_WARNING, "it states %d views, but the last is not there",
                      import->view_count);
    *used_files = import->entry_count = used;
    return true;
}

static bool meet(struct import *import, const struct image_page *first, struct error *error)
{
    if (!(import->importer->meet_image ? import->importer->meet_image(first, import, error)
                                       : import_check_size(import, first, error)))
        return false;
    import->columns = first->format.columns;
    import->rows = first->format.rows;
    return true;
}

bool views_find(struct import *import, const struct view_wishes *wishes, int *used_files, struct error *error)
{
    int *places = NULL;
    struct page_list list = {0};
    const struct raw_layout *raw = wishes->raw.size[0]   ? &wishes->raw
                                   : import->raw.size[0] ? &import->raw
                                                         : NULL;
    const bool ok =
        (wishes->files.count ? list_wished(import, wishes, error) : search_images(import, &places, error)) &&
        image_index_or_raw(import->files.items[0], raw, &list, error) && meet(import, list.pages, error) &&
        (!places || list.count > 1 || close_gaps(import, places, wishes->allow_gaps, error)) &&
        count_views(import, wishes, list.count, used_files, error);
    page_list_free(&list);
    free(places);
    return ok;
}

bool views_assume(struct import *import, int columns, int rows, struct error *error)
{
    const struct image_page page = {.path = "simulation.detector",
                                    .format = {columns, rows, SAMPLE_UINT16, "uint16"}};
    import->entry_count = int_min(import->entry_count, import->view_count);
    return meet(import, &page, error);
}
