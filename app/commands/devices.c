/* `fdkrecon devices`: lists the GPUs and the CPU. --bandwidth also times copies to and from each GPU. */
#include "engine/devices.h"
#include "api/summary.h"
#include "app/commands/commands.h"
#include "kernels/cpu/instructions.h"
#include "os/host.h"

static const uint64_t COPY_BYTES = 64 * MIB;
static const double COPY_SECONDS = 0.1;

enum { ALONE, TOGETHER };
enum { PINNED, PAGEABLE };

struct bandwidth {
    struct link_rate rates[2][2][MOST_WORKERS]; /* [ALONE or TOGETHER][PINNED or PAGEABLE][GPU] */
};

static bool measure(const struct worker_device *devices, int count, struct bandwidth *bandwidth,
                    struct error *error)
{
    bool ok = true;
    for (int memory = PINNED; memory <= PAGEABLE; memory++) {
        for (int i = 0; i < count; i++)
            ok = ok && link_measure(&devices[i], 1, memory == PINNED, COPY_BYTES, COPY_SECONDS,
                                    &bandwidth->rates[ALONE][memory][i], error);
        ok = ok && link_measure(devices, count, memory == PINNED, COPY_BYTES, COPY_SECONDS,
                                bandwidth->rates[TOGETHER][memory], error);
    }
    return ok;
}

static void print_rates(struct console *console, const char *label, const char *mode, struct link_rate pinned,
                        struct link_rate pageable)
{
    console_print(console, "%-7s %-12s %9.1f %9.1f %11.1f %9.1f", label, mode,
                  1e-9 * pinned.upload_bytes_per_s, 1e-9 * pinned.download_bytes_per_s,
                  1e-9 * pageable.upload_bytes_per_s, 1e-9 * pageable.download_bytes_per_s);
}

static void print_bandwidth(const struct worker_device *devices, int count, const struct bandwidth *bandwidth,
                            struct console *console)
{
    console_print(console, "%s", "");
    console_print(console, "%-20s %9s %9s %11s %9s", "GB/s", "pinned to", "from", "pageable to", "from");
    struct link_rate sums[2] = {{0}};
    for (int mode = ALONE; mode <= TOGETHER; mode++)
        for (int i = 0; i < count; i++) {
            print_rates(console, devices[i].label, mode == ALONE ? "alone" : "all at once",
                        bandwidth->rates[mode][PINNED][i], bandwidth->rates[mode][PAGEABLE][i]);
            for (int memory = PINNED; mode == TOGETHER && memory <= PAGEABLE; memory++) {
                sums[memory].upload_bytes_per_s += bandwidth->rates[mode][memory][i].upload_bytes_per_s;
                sums[memory].download_bytes_per_s += bandwidth->rates[mode][memory][i].download_bytes_per_s;
            }
        }
    if (count > 1)
        print_rates(console, "sum", "all at once", sums[PINNED], sums[PAGEABLE]);
}

static cJSON *bandwidth_json(const struct bandwidth *bandwidth, int index)
{
    cJSON *result = cJSON_CreateObject();
    for (int mode = ALONE; mode <= TOGETHER; mode++) {
        cJSON *rates = cJSON_CreateObject();
        for (int memory = PINNED; memory <= PAGEABLE; memory++) {
            const struct link_rate rate = bandwidth->rates[mode][memory][index];
            cJSON *ways = json_with_number(cJSON_CreateObject(), "to_device", round(rate.upload_bytes_per_s));
            ways = json_with_number(ways, "from_device", round(rate.download_bytes_per_s));
            rates = json_with(rates, memory == PINNED ? "pinned" : "pageable", ways);
        }
        result = json_with(result, mode == ALONE ? "alone" : "all_at_once", rates);
    }
    return result;
}

static cJSON *list_cpu(enum instruction_set instructions, struct console *console)
{
    const struct worker_device cpu = {.ordinal = DEVICE_CPU, .info.name = "CPU"};
    const int cores = host_cores("");
    const uint64_t free_bytes = host_available_bytes("");
    console_print(console, "%-7s %d core%s, %s free, %s", "cpu", cores, cores > 1 ? "s" : "",
                  text_bytes(free_bytes).text, instructions_title(instructions));
    cJSON *result = json_with(summary_device_json(&cpu), "instructions",
                              cJSON_CreateString(instructions_keyword(instructions)));
    return json_with_number(json_with_number(result, "cores", cores), "free_bytes", (double)free_bytes);
}

static cJSON *list_gpu(const struct worker_device *gpu, struct console *console)
{
    const struct device_info *info = &gpu->info;
    console_print(console, "%-7s %s, %s free of %s, %s", gpu->label, info->name,
                  text_bytes(info->free_bytes).text, text_bytes(info->total_bytes).text, info->details);
    cJSON *result = json_with_number(summary_device_json(gpu), "free_bytes", (double)info->free_bytes);
    return json_with_number(result, "total_bytes", (double)info->total_bytes);
}

bool command_devices(struct console *console, struct error *error)
{
    enum instruction_set instructions;
    if (!instructions_choose(&instructions, error))
        return false;
    struct device_set set;
    device_set_start(&(struct devices_config){0}, &set);
    struct bandwidth bandwidth;
    bool ok = device_set_finish(&set, &console->observer, error);
    const int gpu_count = ok && set.entries[0].ordinal != DEVICE_CPU ? set.count : 0;
    const bool measures = console->options->bandwidth && gpu_count > 0;
    ok = ok && (!measures || measure(set.entries, gpu_count, &bandwidth, error));
    if (ok) {
        cJSON *list = cJSON_CreateArray();
        for (int i = 0; i < gpu_count; i++) {
            cJSON *gpu = list_gpu(&set.entries[i], console);
            list =
                json_with(list, NULL,
                          measures ? json_with(gpu, "bytes_per_second", bandwidth_json(&bandwidth, i)) : gpu);
        }
        list = json_with(list, NULL, list_cpu(instructions, console));
        if (measures)
            print_bandwidth(set.entries, gpu_count, &bandwidth, console);
        else if (console->options->bandwidth)
            observer_note(&console->observer, NOTE_NOTICE, "there is no GPU, so no transfer rate to measure");
        ok = console_print_json(console, json_with(cJSON_CreateObject(), "devices", list), error);
    }
    device_set_close(&set);
    return ok;
}
