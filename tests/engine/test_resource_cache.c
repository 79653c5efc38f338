/* The resources that a batch keeps between scans, tested on mock GPUs that only count the calls. */
#include "engine/resource_cache.h"
#include "tests/support/support.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { FREE_BYTES = 1000, KEPT_BYTES = 30, GPUS = 2 };

struct device {
    int ordinal, pins;
    bool keeps;
};

/* Global, because a back end's functions take no context. */
static struct {
    int open_count, pin_count;
    bool is_lost[GPUS];
} gpus;

static void close_gpu(struct device *device)
{
    assert_int_equal(device->pins, 0);
    gpus.open_count--;
    free(device);
}

static bool keep_buffers(struct device *device, bool keeps, struct device_info *info, struct error *error)
{
    info->free_bytes = FREE_BYTES;
    info->kept_bytes = device->keeps && keeps ? KEPT_BYTES : 0;
    device->keeps = keeps;
    return !gpus.is_lost[device->ordinal] || FAIL(error, "an illegal access");
}

static bool pin(struct device *device, void *memory, uint64_t bytes)
{
    (void)memory, (void)bytes;
    gpus.pin_count++;
    return ++device->pins;
}

static void unpin(struct device *device, void *memory)
{
    (void)memory;
    device->pins--;
}

static const struct backend MOCK_GPU = {
    .close = close_gpu, .keep_buffers = keep_buffers, .pin = pin, .unpin = unpin};

struct scan_stub {
    struct resource_lease lease;
    struct device_set devices;
    struct error error;
};

/* Starts a scan. `workers` has a digit for each worker's GPU, or "c" for the CPU that "auto" has fallen back
 * on. */
static bool begin(struct resource_cache *resource_cache, const char *workers, struct scan_stub *scan)
{
    *scan = (struct scan_stub){.lease = resource_cache_lease(resource_cache)};
    for (; *workers; workers++) {
        struct worker_device *entry = &scan->devices.entries[scan->devices.count++];
        *entry = (struct worker_device){.backend = backend_cpu(), .ordinal = DEVICE_CPU};
        if (*workers == 'c')
            continue;
        *entry = (struct worker_device){&MOCK_GPU, *workers - '0', "gpu",
                                        .device = allocate_zeroed(1, sizeof(struct device))};
        entry->device->ordinal = entry->ordinal;
        gpus.open_count++;
    }
    return resource_lease_take_devices(&scan->lease, &scan->devices, &(struct observer){0}, &scan->error);
}

static void end(struct scan_stub *scan)
{
    resource_lease_end(&scan->lease);
    device_set_close(&scan->devices);
}

static int create_resource_cache(void **state)
{
    struct error error;
    gpus.pin_count = gpus.is_lost[0] = gpus.is_lost[1] = 0;
    return !resource_cache_create(true, (struct resource_cache **)state, &error);
}

static int destroy_resource_cache(void **state)
{
    resource_cache_destroy(*state);
    return gpus.open_count;
}

static void buffers_stay_while_their_worker_is_wanted(void **state)
{
    static struct scan_stub scan;
    assert_ok(begin(*state, "001", &scan), &scan.error);
    const struct device *first = scan.devices.entries[0].device, *other_gpu = scan.devices.entries[2].device;
    end(&scan);
    assert_ok(begin(*state, "00", &scan), &scan.error);
    assert_ptr_equal(scan.devices.entries[0].device, first);
    assert_ptr_not_equal(scan.devices.entries[1].device, first);
    assert_int_equal(scan.devices.entries[1].info.free_bytes, FREE_BYTES + 2 * KEPT_BYTES);
    assert_true(first->keeps && !other_gpu->keeps);
    assert_int_equal(gpus.open_count, 3);
    end(&scan);
}

static void ring_buffers_are_pinned_once_for_each_size(void **state)
{
    static struct scan_stub scan;
    static const int sizes[] = {4096, 4096, 8192, 8192, 4096}, pins[] = {1, 1, 2, 2, 3};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        struct ring_buffer ring;
        assert_ok(begin(*state, "0", &scan), &scan.error);
        assert_ok(ring_buffer_create_cached(resource_lease_staging(&scan.lease),
                                            &(struct ring_buffer_shape){2, 1, (uint64_t)sizes[i]},
                                            resource_lease_pool(&scan.lease, 1), NULL, &ring, &scan.error),
                  &scan.error);
        ring_buffer_pin(&ring, &scan.devices.entries[0]);
        ring_buffer_free(&ring);
        assert_int_equal(gpus.pin_count, pins[i]);
        assert_int_equal(scan.devices.entries[0].device->pins, 1);
        end(&scan);
    }
}

static void a_lost_gpu_is_never_replaced_by_the_cpu(void **state)
{
    static struct scan_stub scan;
    assert_ok(begin(*state, "c", &scan), &scan.error);
    end(&scan);
    gpus.is_lost[0] = true;
    assert_ok(begin(*state, "01", &scan), &scan.error);
    assert_true(scan.devices.count == 1 && scan.devices.entries[0].ordinal == 1);
    end(&scan);
    assert_error(begin(*state, "0", &scan), &scan.error, ERROR_FAILED, "start the program again");
    end(&scan);
    assert_error(begin(*state, "c", &scan), &scan.error, ERROR_FAILED, "no GPU opens any more");
    end(&scan);
}

struct queue {
    struct resource_lease leases[4];
    _Atomic int served;
};

/* Later leases ask for the devices sooner, and must still be served in order. */
static bool take_turn(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct queue *queue = context;
    struct device_set *devices = allocate_zeroed(1, sizeof *devices);
    usleep(20000 * (unsigned)(COUNT_OF(queue->leases) - index));
    const bool ok =
        resource_lease_take_devices(&queue->leases[index], devices, &(struct observer){0}, error) &&
        (queue->served++ == index || FAIL(error, "lease %d was served out of order", index));
    resource_lease_end(&queue->leases[index]);
    free(devices);
    return ok;
}

static void devices_are_granted_in_the_order_of_the_leases(void **state)
{
    struct queue queue = {0};
    struct error error;
    for (int i = 0; i < COUNT_OF(queue.leases); i++)
        queue.leases[i] = resource_cache_lease(*state);
    assert_ok(run_side_by_side(take_turn, &queue, COUNT_OF(queue.leases), &error), &error);
}

#define resource_cache_test(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, create_resource_cache, destroy_resource_cache)

int main(void)
{
    const struct CMUnitTest tests[] = {resource_cache_test(buffers_stay_while_their_worker_is_wanted),
                                       resource_cache_test(ring_buffers_are_pinned_once_for_each_size),
                                       resource_cache_test(a_lost_gpu_is_never_replaced_by_the_cpu),
                                       resource_cache_test(devices_are_granted_in_the_order_of_the_leases)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
