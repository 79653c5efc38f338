#include "engine/ray_operator.h"

#include "core/text.h"
#include "engine/budget.h"
#include "engine/ray_worker.h"

#include <stdlib.h>
#include <string.h>

/* More tasks for each GPU would not copy faster from or to an array, and each needs pinned memory. */
enum { MOST_ARRAY_TASKS = 8 };

/* The workers for one direction, and what they were planned for. */
struct worker_set {
    struct ray_worker workers[MOST_WORKERS];
    int count;
    bool is_kept;
    int direct_ordinals[RAY_SIDES];
    bool has_array[RAY_SIDES];
};

struct ray_operator {
    struct ray_parameters parameters;
    struct resources *resources;
    struct worker_set sets[2];  /* forward, transposed */
    struct ray_worker measurer; /* a GPU with no buffers */
};

static const struct ray_backend *backend_of(const struct worker_device *hardware)
{
    return hardware->ordinal == DEVICE_CPU ? ray_backend_cpu() : ray_backend_cuda();
}

bool ray_operator_open(const struct ray_problem *problem, struct resources *resources,
                       const struct observer *observer, struct ray_operator **result, struct error *error)
{
    struct ray_operator *op = calloc(1, sizeof *op);
    if (!op)
        return OUT_OF_MEMORY(error, "the projector");
    op->resources = resources;
    if (!ray_parameters_create(problem, &op->parameters, error) ||
        !resources_take_devices(resources, observer, error)) {
        ray_operator_close(op);
        return false;
    }
    *result = op;
    return true;
}

static void close_workers(struct worker_set *set)
{
    while (set->count > 0)
        ray_worker_close(&set->workers[--set->count]);
    set->is_kept = false;
}

void ray_operator_close(struct ray_operator *op)
{
    if (!op)
        return;
    close_workers(&op->sets[0]);
    close_workers(&op->sets[1]);
    ray_worker_close(&op->measurer);
    ray_parameters_free(&op->parameters);
    free(op);
}

bool ray_operator_may_keep(const struct compute_config *limits, uint64_t bytes, uint64_t budget_bytes)
{
    return !limits->host_memory_mb && !limits->device_memory_mb && bytes <= budget_bytes / 3;
}

static struct ray_worker worker_on(const struct ray_operator *op, const struct worker_device *hardware,
                                   bool transposes)
{
    const struct resources *resources = op->resources;
    return (struct ray_worker){.hardware = hardware,
                               .request = {.backend = backend_of(hardware),
                                           .setup = {.parameters = &op->parameters,
                                                     .transposes = transposes,
                                                     .limits = hardware->info.limits,
                                                     .threads = pool_threads(resources->pool),
                                                     .ordinal = hardware->ordinal,
                                                     .pool = resources->pool},
                                           .even_slabs = resources->limits.slabs}};
}

/* The host memory that one task takes while it reads a whole image. */
static uint64_t reading_bytes(const struct source *source)
{
    return size_add(source->cost.scratch_bytes, size_times(source->cost.scratch_row_bytes, source->rows));
}

static uint64_t held_bytes(const struct ray_operator *op, const struct source *source)
{
    return IMAGE_TABLE_BYTES * (uint64_t)op->parameters.view_count + source->cost.held_bytes;
}

static bool measure_on_gpu(struct ray_operator *op, const struct worker_device *hardware,
                           const struct source *source, float *largest, struct error *error)
{
    struct ray_worker *measurer = &op->measurer;
    if (!measurer->device || measurer->request.setup.ordinal != hardware->ordinal) {
        ray_worker_close(measurer);
        struct ray_worker fresh = worker_on(op, hardware, false);
        if (!fresh.request.backend->open(&fresh.request.setup, &fresh.device, error))
            return false;
        *measurer = fresh;
    }
    const bool ok = measurer->request.backend->measure(
        measurer->device, (const float *)source->array->data,
        size_times3(source->count, source->rows, source->columns), largest, error);
    if (!ok || !ray_operator_may_keep(&op->resources->limits, 0, 0))
        ray_worker_close(measurer);
    return ok;
}

bool ray_operator_measure(struct ray_operator *op, const struct source *source,
                          const struct observer *observer, float *largest, struct error *error)
{
    const struct resources *resources = op->resources;
    for (int i = 0; i < resources->devices.count; i++) {
        const struct worker_device *hardware = &resources->devices.entries[i];
        if (backend_of(hardware)->measure && ray_array_floats(source->array, hardware->ordinal))
            return measure_on_gpu(op, hardware, source, largest, error);
    }
    const uint64_t task_bytes =
        size_add(reading_bytes(source), size_times3(source->columns, source->rows, sizeof(float)));
    const int tasks = size_count(size_less(budget_host_bytes(resources), held_bytes(op, source)) / 2,
                                 task_bytes, 1, pool_threads(resources->pool));
    return ray_source_largest(source, resources->pool, source->cost.is_sequential ? 1 : tasks, observer,
                              largest, error);
}

/* The host memory that the workers take beside the CPU workers' own, with so many tasks for each transfer. */
static uint64_t transfer_bytes(const struct ray_operator *op, const struct worker_set *set,
                               const struct ray_operands *operands, int tasks)
{
    const int running = int_min(tasks * set->count, pool_threads(op->resources->pool));
    const struct sink_cost *cost = &operands->output_cost;
    uint64_t bytes =
        size_add(held_bytes(op, operands->input), size_times(reading_bytes(operands->input), running));
    bytes = size_add(bytes, cost->bytes ? cost->bytes(cost->context, running) : 0);
    for (const struct ray_worker *worker = set->workers; worker < set->workers + set->count; worker++)
        for (enum ray_side side = 0; side < RAY_SIDES; side++)
            if (worker->request.backend->copy && !worker->request.is_direct[side])
                bytes = size_add(bytes, size_times(ray_image_bytes(&worker->request.setup, side), tasks));
    return bytes;
}

/* The least that the workers need. Their device bytes are in the order of the resources' devices. */
static struct memory_use least_memory(const struct ray_operator *op, const struct worker_set *set,
                                      const struct ray_operands *operands)
{
    struct memory_use least = {.host_bytes = transfer_bytes(op, set, operands, 1)};
    for (int i = 0; i < set->count; i++) {
        const struct ray_request *request = &set->workers[i].request;
        const struct ray_plan plan = ray_plan_make(request, 0);
        least.device_bytes[i] = ray_plan_bytes(request, &plan);
        if (!request->backend->free_bytes)
            least.host_bytes = size_add(least.host_bytes, least.device_bytes[i]);
    }
    return least;
}

/* Transfers may take a quarter of the host memory that the smallest plan leaves. */
static int choose_tasks(const struct ray_operator *op, const struct worker_set *set,
                        const struct ray_operands *operands, uint64_t spare_bytes)
{
    const uint64_t most_bytes = size_add(transfer_bytes(op, set, operands, 1), spare_bytes / 4);
    int tasks = pool_threads(op->resources->pool);
    if (set->workers[0].request.backend->copy && operands->input->array && operands->output->array)
        tasks = int_min(tasks, MOST_ARRAY_TASKS);
    while (tasks > 1 && transfer_bytes(op, set, operands, tasks) > most_bytes)
        tasks--;
    return tasks;
}

/* `host_bytes` is what a CPU worker may take. */
static bool find_budget(const struct ray_operator *op, int index, uint64_t host_bytes, uint64_t *budget_bytes,
                        struct error *error)
{
    const struct device_set *devices = &op->resources->devices;
    const struct worker_device *hardware = &devices->entries[index];
    const struct ray_backend *backend = backend_of(hardware);
    uint64_t bytes = host_bytes;
    if (backend->free_bytes) {
        if (!backend->free_bytes(hardware->ordinal, &bytes, error))
            return WITHIN(error, "%s", hardware->label);
        bytes = budget_share_of_card(devices, index, bytes);
    }
    const int cap_mb = op->resources->limits.device_memory_mb;
    *budget_bytes = cap_mb ? size_min(bytes, (uint64_t)cap_mb * MIB) : bytes;
    return true;
}

static bool check_fit(const struct ray_worker *worker, uint64_t budget_bytes, struct error *error)
{
    const uint64_t bytes = ray_plan_bytes(&worker->request, &worker->plan);
    if (bytes == SIZE_OVERFLOW)
        return REFUSE(
            error, "the volume's slices are too large for the projector on %s; use fewer voxels in x and y",
            worker->hardware->label);
    return bytes <= budget_bytes ||
           FAIL(error, "%s has %s free for each of its workers, but projecting one slice at a time needs %s",
                worker->hardware->label, text_bytes(budget_bytes).text, text_bytes(bytes).text);
}

static bool holds_volume(const struct ray_worker *worker)
{
    return worker->plan.slab_slices == worker->request.setup.parameters->grid.size[2];
}

/* Leaves out the workers that do not fit. If some hold the whole volume, it also leaves out those that do
 * not: they would read it again and again, in long rounds for which the others would have to wait. */
static bool keep_able_workers(struct worker_set *set, const uint64_t *budget_bytes,
                              const struct observer *observer, struct error *error)
{
    bool is_volume_held = false;
    for (int i = 0; i < set->count; i++)
        is_volume_held |=
            holds_volume(&set->workers[i]) && check_fit(&set->workers[i], budget_bytes[i], error);
    int count = 0;
    for (int i = 0; i < set->count; i++) {
        const struct ray_worker worker = set->workers[i];
        if (!check_fit(&worker, budget_bytes[i], error)) {
            if (count == 0 && i == set->count - 1)
                return false;
            observer_note(observer, NOTE_WARNING, "a worker is left out: %s", error->message);
        } else if (holds_volume(&worker) || !is_volume_held) {
            set->workers[count++] = worker;
        }
    }
    set->count = count;
    return true;
}

static bool plan_workers(const struct ray_operator *op, bool transposes, const struct ray_operands *operands,
                         const struct observer *observer, struct worker_set *set, struct error *error)
{
    const struct resources *resources = op->resources;
    const int count = operands->input->cost.is_sequential ? 1 : resources->devices.count;
    int cpu_workers = 0;
    for (set->count = 0; set->count < count; set->count++) {
        struct ray_worker *worker = &set->workers[set->count];
        *worker = worker_on(op, &resources->devices.entries[set->count], transposes);
        for (enum ray_side side = 0; side < RAY_SIDES; side++)
            worker->request.is_direct[side] = set->direct_ordinals[side] == worker->hardware->ordinal;
        worker->request.worker_count = count;
        cpu_workers += worker->hardware->ordinal == DEVICE_CPU;
    }
    const struct memory_use least = least_memory(op, set, operands);
    if (least.host_bytes != SIZE_OVERFLOW && !budget_check_caps(resources, &least, error))
        return false;
    const uint64_t host_bytes = size_max(budget_host_bytes(resources), least.host_bytes);
    const int tasks = choose_tasks(op, set, operands, host_bytes - least.host_bytes);
    const uint64_t cpu_bytes =
        size_less(host_bytes, transfer_bytes(op, set, operands, tasks)) / (uint64_t)int_max(cpu_workers, 1);

    uint64_t budget_bytes[MOST_WORKERS] = {0};
    set->is_kept = true;
    for (int i = 0; i < set->count; i++) {
        struct ray_worker *worker = &set->workers[i];
        if (!find_budget(op, i, cpu_bytes, &budget_bytes[i], error))
            return false;
        worker->plan = ray_plan_make(&worker->request, budget_bytes[i]);
        worker->transfer_tasks = tasks;
        set->is_kept &= ray_operator_may_keep(
            &resources->limits, ray_plan_bytes(&worker->request, &worker->plan), budget_bytes[i]);
    }
    return keep_able_workers(set, budget_bytes, observer, error);
}

static void describe_worker(const struct ray_worker *worker, const struct observer *observer)
{
    const struct ray_setup *setup = &worker->request.setup;
    const struct ray_plan *plan = &worker->plan;
    const int lanes = setup->parameters->lanes;
    observer_note(observer, NOTE_DETAIL,
                  "%s %s up to %d slices and %d projections at a time, %d to a ray, in %s",
                  worker->hardware->label, setup->transposes ? "transposes" : "projects",
                  setup->transposes ? plan->items[RAY_OUTPUT] : plan->slab_slices,
                  lanes * plan->items[setup->transposes ? RAY_INPUT : RAY_OUTPUT], lanes,
                  text_bytes(ray_plan_bytes(&worker->request, plan)).text);
}

/* Opens the workers, unless they are still open for operands of this kind. */
static bool open_workers(struct ray_operator *op, bool transposes, const struct ray_operands *operands,
                         const struct observer *observer, struct error *error)
{
    enum { NOWHERE = DEVICE_CPU - 1 };
    struct worker_set *set = &op->sets[transposes];
    const struct strided_array *arrays[RAY_SIDES] = {operands->input->array, operands->output->array};
    bool is_ready = set->count > 0 && !operands->input->cost.is_sequential;
    for (enum ray_side side = 0; side < RAY_SIDES; side++) {
        const struct strided_array *array = arrays[side];
        const int ordinal = array && ray_array_floats(array, array->device) ? array->device : NOWHERE;
        is_ready &= set->direct_ordinals[side] == ordinal && set->has_array[side] == (array != NULL);
        set->direct_ordinals[side] = ordinal;
        set->has_array[side] = array != NULL;
    }
    if (is_ready)
        return true;
    close_workers(set);
    bool ok = plan_workers(op, transposes, operands, observer, set, error);
    for (int i = 0; ok && i < set->count; i++) {
        describe_worker(&set->workers[i], observer);
        ok = ray_worker_open(&set->workers[i], error);
    }
    return ok;
}

struct shared_call {
    struct worker_set *set;
    struct ray_call call;
};

static bool run_worker(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct shared_call *shared = context;
    return ray_worker_run(&shared->set->workers[index], &shared->call, error);
}

static bool needs_scale(const struct ray_operator *op)
{
    bool does = false;
    for (int i = 0; i < op->resources->devices.count; i++)
        does |= backend_of(&op->resources->devices.entries[i])->measure != NULL;
    return does && !op->parameters.is_exact;
}

static bool check_input(const struct ray_parameters *parameters, bool transposes, const struct source *input,
                        struct error *error)
{
    const struct ray_grid *grid = &parameters->grid;
    const int views[3] = {grid->columns, grid->rows, parameters->view_count};
    const int given[3] = {input->columns, input->rows, input->count};
    return (memcmp(given, transposes ? views : grid->size, sizeof given) == 0 &&
            (!transposes || parameters->is_exact)) ||
           FAIL(error, "the projector was not opened for this input");
}

static bool apply(struct ray_operator *op, bool transposes, const struct ray_operands *operands,
                  const struct observer *observer, struct error *error)
{
    struct worker_set *set = &op->sets[transposes];
    struct shared_call shared = {set, {operands->input, operands->output, .observer = observer}};
    mutex_init(&shared.call.lock);
    const bool ok = check_input(&op->parameters, transposes, operands->input, error) &&
                    (!needs_scale(op) ||
                     ray_operator_measure(op, operands->input, observer, &shared.call.largest, error)) &&
                    open_workers(op, transposes, operands, observer, error) &&
                    (set->count == 1 ? run_worker(&shared, 0, 0, error)
                                     : run_side_by_side(run_worker, &shared, set->count, error));
    mutex_destroy(&shared.call.lock);
    if (!ok || !set->is_kept)
        close_workers(set);
    return ok;
}

bool ray_operator_forward(struct ray_operator *op, struct ray_operands operands,
                          const struct observer *observer, struct error *error)
{
    return apply(op, false, &operands, observer, error);
}

bool ray_operator_transpose(struct ray_operator *op, struct ray_operands operands,
                            const struct observer *observer, struct error *error)
{
    return apply(op, true, &operands, observer, error);
}
