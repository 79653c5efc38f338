#include "run/simulate/simulate.h"

#include "io/file/file.h"
#include "io/image/tiff/stack.h"
#include "os/host.h"
#include "os/path.h"
#include "run/simulate/detector.h"
#include "run/simulate/placed_phantom.h"
#include "run/simulate/truth.h"
#include "scan/poses.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A transmission of 1e-13. */
static const double MOST_PLAUSIBLE_INTEGRAL = 30;

enum { FIELD_IMAGE_COUNT = 2 };
enum image_kind { KIND_DARKS, KIND_FLATS, KIND_PROJECTIONS, KIND_COUNT };

/* The files of one kind of image. If there is only one path, it is a multi-page TIFF file. */
struct image_files {
    const char *key;
    const struct file_set *set;
    int count;
    struct text_list paths;
    bool *is_written; /* for each path */
};

/* For one image. */
struct image_buffers {
    double *integrals;
    float *values;
    void *samples;
};

struct simulation {
    const struct observer *observer;
    struct pose *poses;
    struct placed_phantom placed_phantom; /* empty if there is a volume file */
    struct volume_file volume;
    struct truth truth;
    struct detector detector;
    struct image_transform transform;
    struct tiff_stack_shape shape; /* of one image, as stored */
    struct image_files files[KIND_COUNT];
    struct strided_array projections; /* the caller's; without data if there is none */

    struct pool *pool;
    enum image_kind kind;     /* being written */
    struct tiff_stack *stack; /* if its images share one file */
    _Atomic int finished_views;
    _Atomic bool has_signal, has_black; /* some ray meets the volume file; some is beyond any real exposure */
};

static bool choose_phantom(const struct config *config, struct simulation *simulation, struct error *error)
{
    const struct placed_phantom *placed_phantom = &simulation->placed_phantom;
    if (config->simulation.volume_path) {
        simulation->placed_phantom.kind = PHANTOM_LIST;
        return volume_file_open(config->simulation.volume_path, simulation->observer, &simulation->volume,
                                error);
    }
    if (!placed_phantom_fit(config, simulation->poses, simulation->files[KIND_PROJECTIONS].count,
                            &simulation->transform, &simulation->placed_phantom, error))
        return false;
    const struct field_of_view *field = &placed_phantom->field;
    const double per_mm = placed_phantom->phantom.shapes[0].attenuation_per_mm;
    if (placed_phantom->kind != PHANTOM_LIST)
        observer_note(simulation->observer, NOTE_DETAIL,
                      "the phantom fills simulation.field_mm = [%.6g, %.6g, %.6g]", field->radius_mm,
                      field->bottom_mm, field->top_mm);
    if (placed_phantom->kind == PHANTOM_SHEPP_LOGAN)
        observer_note(simulation->observer, NOTE_DETAIL,
                      "Shepp-Logan is scaled by %.6g mm; the skull has %g /mm and the brain %g",
                      DESIGN_REACH * field->radius_mm, per_mm, 0.2 * per_mm);
    else if (placed_phantom->kind != PHANTOM_LIST)
        observer_note(simulation->observer, NOTE_DETAIL, "%s %g /mm",
                      placed_phantom->kind == PHANTOM_QUALITY ? "the phantom's water has"
                                                              : "the phantom's discs have",
                      per_mm);
    return true;
}

/* The threads that fit the memory budget. Each holds one image, in addition to the detector's flat and dark
 * fields. */
static int threads_within(const struct config *config, const struct simulation *simulation,
                          uint64_t budget_bytes)
{
    const uint64_t pixels = (uint64_t)simulation->detector.columns * (uint64_t)simulation->detector.rows;
    return size_count(size_less(budget_bytes, 2 * pixels * sizeof(float)),
                      pixels * sample_bytes(simulation->shape.type), 1,
                      config->compute.threads ? config->compute.threads : host_cores(""));
}

/* Images are stored so that the config's rotation and flips bring them into the geometry's orientation. */
static bool choose_storage(const struct config *config, struct simulation *simulation, struct error *error)
{
    const int *size = config->simulation.detector, is_transposed = config->projections.rotate_deg % 180 != 0;
    if (config->projections.order != IMAGES_ARE_VIEWS || config->projections.negative_of > 0)
        return REFUSE(error, "simulate writes neither sinograms nor negatives; remove projections.order and "
                             "projections.negative_of");
    simulation->shape = (struct tiff_stack_shape){size[is_transposed], size[!is_transposed], 1,
                                                  .type = simulation->detector.type};
    return transform_create(&config->projections, simulation->shape.columns, simulation->shape.rows,
                            &simulation->transform, error);
}

static bool is_listed(const struct simulation *simulation, const char *path)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        for (int i = 0; i < simulation->files[kind].paths.count; i++)
            if (strcmp(simulation->files[kind].paths.items[i], path) == 0)
                return true;
    return false;
}

/* Refuses to overwrite files, which may be a measured scan. Also refuses other files that match the pattern,
 * such as those left by a longer simulation, because they would be read as part of this scan. */
static bool check_existing_files(const struct simulation *simulation, const struct image_files *files,
                                 bool overwrite, struct error *error)
{
    for (int i = 0; !overwrite && i < files->paths.count; i++)
        if (os_status(files->paths.items[i], &(struct file_status){0}))
            return REFUSE(error, "%s exists; pass --overwrite to replace it with simulated data",
                          files->paths.items[i]);
    struct text_list existing = {0};
    struct error ignored;
    bool ok = true;
    if (files->paths.count > 0 && file_set_list(files->set, &existing, &ignored))
        for (int i = 0; ok && i < existing.count; i++)
            ok = (i < files->paths.count && strcmp(existing.items[i], files->paths.items[i]) == 0) ||
                 is_listed(simulation, existing.items[i]) ||
                 REFUSE(error, "%s is not part of this simulation, but would be read with it; move it away",
                        existing.items[i]);
    text_list_free(&existing);
    return ok;
}

static bool may_name_tiff(const char *path)
{
    return text_ends_with(path, ".tif") || text_ends_with(path, ".tiff") || !strchr(path_name(path), '.');
}

/* Even --overwrite must not replace the volume that is being projected, nor write among its slices. */
static bool check_spares_volume(const struct simulation *simulation, const char *path, struct error *error)
{
    if (!simulation->volume.reader || !path)
        return true;
    if (volume_file_is_at(&simulation->volume, path))
        return REFUSE(error, "%s is simulation.volume, and would be replaced; choose another name", path);
    char *folder = path_parent(path);
    const bool ok =
        (folder || OUT_OF_MEMORY(error, "a path")) &&
        (!volume_file_is_at(&simulation->volume, folder) ||
         REFUSE(error, "%s would lie among the slices of simulation.volume; choose another folder", path));
    free(folder);
    return ok;
}

static bool name_files(const struct config *config, bool overwrite, struct simulation *simulation,
                       struct error *error)
{
    if (config->projections.has_raw)
        return REFUSE(error, "projections.raw: simulated images are TIFF files; leave the key out");
    const struct field_config *fields[] = {&config->projections.darks, &config->projections.flats};
    struct image_files *files = simulation->files;
    for (int kind = KIND_DARKS; kind <= KIND_FLATS; kind++) {
        const struct file_set *set = files[kind].set = &fields[kind]->images;
        if (fields[kind]->kind == FIELD_IMAGES)
            files[kind].count = set->count > 1 ? set->count : FIELD_IMAGE_COUNT;
    }
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        if (files[kind].count > 0 && files[kind].set->count > 0 &&
            !file_set_invent(files[kind].set, files[kind].count, &files[kind].paths, error))
            return WITHIN(error, "%s", files[kind].key);
        for (int i = 0; i < files[kind].paths.count; i++)
            if (!may_name_tiff(files[kind].paths.items[i]))
                return REFUSE(
                    error,
                    "%s: simulated images are TIFF files, so they cannot be named %s; end the names in .tif",
                    files[kind].key, files[kind].paths.items[i]);
        for (int i = 0; i < files[kind].paths.count; i++)
            if (!check_spares_volume(simulation, files[kind].paths.items[i], error))
                return WITHIN(error, "%s", files[kind].key);
        files[kind].is_written = calloc((size_t)files[kind].paths.count + 1, sizeof(bool));
        if (!files[kind].is_written)
            return OUT_OF_MEMORY(error, "a list of names");
    }
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (!check_existing_files(simulation, &files[kind], overwrite, error))
            return WITHIN(error, "%s", files[kind].key);
    return check_spares_volume(simulation, config->simulation.truth_path, error) ||
           WITHIN(error, "simulation.truth");
}

static void store_row(const struct simulation *simulation, int row, const float *values, void *samples)
{
    const struct image_transform *transform = &simulation->transform;
    const struct pixel_place first = transform_to_file(transform, 0, row);
    const ptrdiff_t pitch = simulation->shape.columns, start = first.row * pitch + first.column;
    const ptrdiff_t step = transform->column_step.row * pitch + transform->column_step.column;
    for (int i = 0; i < transform->whole_columns; i++) {
        if (simulation->shape.type == SAMPLE_UINT16)
            ((uint16_t *)samples)[start + i * step] =
                (uint16_t)(values[i] < UINT16_MAX ? values[i] + 0.5F : UINT16_MAX);
        else
            ((float *)samples)[start + i * step] = values[i];
    }
}

/* `projected` holds a view's line integrals, unless they come from the phantom. */
static void render_image(const struct simulation *simulation, int index, const float *projected,
                         const struct image_buffers *buffers)
{
    const struct detector *detector = &simulation->detector;
    for (int row = 0; row < detector->rows; row++) {
        const size_t first = (size_t)row * (size_t)detector->columns;
        const float *values = (simulation->kind == KIND_DARKS ? detector->dark : detector->flat) + first;
        if (simulation->kind == KIND_PROJECTIONS) {
            for (int i = 0; projected && i < detector->columns; i++)
                buffers->integrals[i] = projected[first + (size_t)i];
            if (!projected)
                phantom_project_row(&simulation->placed_phantom.phantom, &simulation->poses[index],
                                    detector->columns, row - (detector->rows - 1) / 2.0, buffers->integrals);
            detector_record_row(detector, index, row, buffers->integrals, buffers->values);
            values = buffers->values;
        }
        store_row(simulation, row, values, buffers->samples);
    }
}

static bool save_image(const struct simulation *simulation, int index, const void *samples,
                       struct error *error)
{
    const struct image_files *files = &simulation->files[simulation->kind];
    struct strided_array array = simulation->projections;
    const struct sink sink = array_sink(&array);
    if (simulation->kind == KIND_PROJECTIONS && array.data &&
        !sink.write(sink.context, (struct span){index, 1}, samples, error))
        return false;
    if (files->paths.count == 0)
        return true;
    if (simulation->stack)
        return tiff_stack_write(simulation->stack, (struct span){index, 1}, samples, error);
    files->is_written[index] = true;
    return path_create_parents(files->paths.items[index], error) &&
           tiff_stack_save(files->paths.items[index], &simulation->shape, samples, error);
}

static bool write_image(const struct simulation *simulation, int index, const float *projected,
                        struct error *error)
{
    const size_t columns = (size_t)simulation->detector.columns;
    const uint64_t bytes =
        size_times3(columns, simulation->detector.rows, sample_bytes(simulation->shape.type));
    const struct image_buffers buffers = {calloc(columns + 1, sizeof(double)),
                                          calloc(columns + 1, sizeof(float)), malloc(size_max(bytes, 1))};
    bool ok = ((buffers.integrals && buffers.values && buffers.samples) ||
               OUT_OF_MEMORY(error, "a simulated image")) &&
              observer_may_continue(simulation->observer, error);
    if (ok)
        render_image(simulation, index, projected, &buffers);
    ok = ok && save_image(simulation, index, buffers.samples, error);
    free(buffers.integrals);
    free(buffers.values);
    free(buffers.samples);
    return ok;
}

static bool write_image_task(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct simulation *simulation = context;
    if (!write_image(simulation, index, NULL, error))
        return false;
    if (simulation->kind == KIND_PROJECTIONS)
        observer_progress(simulation->observer,
                          (double)++simulation->finished_views / simulation->files[KIND_PROJECTIONS].count);
    return true;
}

/* The projector's sink, which gets one view at a time. */
static bool write_projected(void *context, struct span views, const void *integrals, struct error *error)
{
    struct simulation *simulation = context;
    const float *values = integrals;
    float largest = 0;
    for (size_t i = 0; i < (size_t)simulation->detector.columns * (size_t)simulation->detector.rows; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    if (largest > 0)
        simulation->has_signal = true;
    if (largest > MOST_PLAUSIBLE_INTEGRAL)
        simulation->has_black = true;
    return write_image(simulation, views.first, values, error);
}

/* The detector's flat and dark fields, and an image for each thread that writes. */
static uint64_t writing_bytes(const void *context, int threads)
{
    const struct simulation *simulation = context;
    return size_times3(simulation->detector.columns, simulation->detector.rows,
                       2 * sizeof(float) + sample_bytes(simulation->shape.type) * (size_t)threads);
}

static bool project_volume(const struct config *config, struct simulation *simulation, struct error *error)
{
    const struct ray_problem problem = {simulation->poses, simulation->files[KIND_PROJECTIONS].count,
                                        simulation->detector.columns, .rows = simulation->detector.rows};
    if (!volume_file_project(&simulation->volume, problem, &config->compute,
                             &(struct sink){write_projected, .context = simulation},
                             (struct sink_cost){writing_bytes, simulation}, simulation->observer, error))
        return false;
    if (!simulation->has_signal)
        observer_note(simulation->observer, NOTE_WARNING,
                      "the projections show only air: %s is all zeros, or lies outside the beam",
                      simulation->volume.path);
    if (simulation->has_black && simulation->detector.values != VALUES_ATTENUATION)
        observer_note(
            simulation->observer, NOTE_WARNING,
            "line integrals exceed %g, which no detector can record; check that the values of %s are in 1/mm",
            MOST_PLAUSIBLE_INTEGRAL, simulation->volume.path);
    return true;
}

static bool write_kind(const struct config *config, struct simulation *simulation, enum image_kind kind,
                       uint64_t *bytes, struct error *error)
{
    const struct image_files *files = &simulation->files[kind];
    struct tiff_stack_shape shape = simulation->shape;
    simulation->kind = kind;
    simulation->stack = NULL;
    if (files->paths.count == 1) {
        shape.pages = files->count;
        files->is_written[0] = true;
        if (!path_create_parents(files->paths.items[0], error) ||
            !tiff_stack_create(files->paths.items[0], &shape, &simulation->stack, error))
            return false;
    }
    *bytes += tiff_stack_file_bytes(&shape, NULL) * (uint64_t)files->paths.count;
    const bool ok = kind == KIND_PROJECTIONS && simulation->volume.reader
                        ? project_volume(config, simulation, error)
                        : pool_run(simulation->pool, write_image_task, simulation, files->count, error);
    struct error later;
    return (!simulation->stack || tiff_stack_close(simulation->stack, ok ? error : &later)) && ok;
}

static void clean_up(struct simulation *simulation, bool keeps_files)
{
    const struct image_files *views = &simulation->files[KIND_PROJECTIONS];
    if (!keeps_files && views->is_written && views->is_written[0])
        placed_phantom_remove_record(views->paths.items[0]);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        struct image_files *files = &simulation->files[kind];
        for (int i = 0; !keeps_files && files->is_written && i < files->paths.count; i++)
            if (files->is_written[i])
                os_remove(files->paths.items[i]);
        free(files->is_written);
        text_list_free(&files->paths);
    }
    pool_destroy(simulation->pool);
    truth_free(&simulation->truth);
    placed_phantom_free(&simulation->placed_phantom);
    volume_file_close(&simulation->volume);
    free(simulation->poses);
}

static bool supply_projections(const struct array_supplier *arrays, struct simulation *simulation,
                               struct error *error)
{
    const struct tiff_stack_shape *image = &simulation->shape;
    const int shape[3] = {simulation->files[KIND_PROJECTIONS].count, image->rows, image->columns};
    return !arrays->supply || array_supply_images(arrays, ARRAY_PROJECTIONS, shape, image->type,
                                                  &simulation->projections, error);
}

bool simulate_scan(const struct config *config, const struct simulation_outputs *outputs,
                   const struct observer *observer, struct simulation_report *report, struct error *error)
{
    const int *size = config->simulation.detector;
    const int cap_mb = config->compute.host_memory_mb;
    const uint64_t budget_bytes = cap_mb ? (uint64_t)cap_mb * MIB : host_available_bytes("") / 2;
    const bool writes_truth = config->simulation.truth_path || outputs->wants_truth;
    struct simulation simulation = {
        .observer = observer,
        .files = {{.key = "projections.darks"},
                  {.key = "projections.flats"},
                  {"projections.files", &config->projections.files, .count = config->projections.count}}};
    struct image_files *files = simulation.files;
    bool ok = geometry_poses(&config->geometry, &files[KIND_PROJECTIONS].count, size[0], size[1],
                             &simulation.poses, error) &&
              detector_create(config, &simulation.detector, error) &&
              choose_storage(config, &simulation, error) && choose_phantom(config, &simulation, error) &&
              name_files(config, outputs->overwrite, &simulation, error) &&
              (!writes_truth ||
               truth_prepare(config, simulation.poses, files[KIND_PROJECTIONS].count, &simulation.transform,
                             outputs->overwrite, &simulation.truth, error)) &&
              (!outputs->wants_truth || truth_supply_array(&simulation.truth, &outputs->arrays, error)) &&
              supply_projections(&outputs->arrays, &simulation, error) &&
              pool_create(threads_within(config, &simulation, budget_bytes), &simulation.pool, error);
    *report = (struct simulation_report){
        files[KIND_PROJECTIONS].count, size[0], size[1], files[KIND_FLATS].count, files[KIND_DARKS].count, 0};
    for (int kind = 0; ok && kind < KIND_COUNT; kind++)
        ok = write_kind(config, &simulation, kind, &report->bytes, error);
    detector_free(&simulation.detector);
    ok = ok &&
         (files[KIND_PROJECTIONS].paths.count == 0 ||
          placed_phantom_save_record(&simulation.placed_phantom, files[KIND_PROJECTIONS].paths.items[0],
                                     error)) &&
         (!writes_truth || truth_write(&simulation.truth, &simulation.placed_phantom.phantom,
                                       simulation.volume.reader ? &simulation.volume : NULL, simulation.pool,
                                       budget_bytes, observer, error));
    clean_up(&simulation, ok);
    return ok;
}
