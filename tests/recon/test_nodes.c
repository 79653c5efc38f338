/* How ranks find each other, and divide a node's cores and GPUs. */
#include "recon/cluster/launcher.h"
#include "recon/cluster/node.h"
#include "recon/devices.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

/* "0/1 2/0" is GPU 0, which one worker of another rank uses too, and GPU 2 alone. */
static void assert_dealt(const char *ordinals, struct node_share node, const char *wanted)
{
    struct device_set *set = allocate_zeroed(1, sizeof *set);
    set->node = node;
    for (; ordinals[set->count]; set->count++)
        set->entries[set->count].ordinal = ordinals[set->count] - '0';
    device_set_deal(set);
    char found[64] = "";
    for (int i = 0; i < set->count; i++)
        text_append(found, sizeof found, "%s%d/%d", i ? " " : "", set->entries[i].ordinal,
                    set->entries[i].other_ranks_workers);
    assert_string_equal(found, wanted);
    free(set);
}

static void test_gpus_are_dealt_out(void **state)
{
    (void)state;
    assert_dealt("0123", (struct node_share){0}, "0/0 1/0 2/0 3/0");
    assert_dealt("0123", (struct node_share){.place = 2, .others = 3}, "2/0");
    assert_dealt("0123", (struct node_share){.place = 1, .others = 1}, "1/0 3/0");
    assert_dealt("0", (struct node_share){.place = 4, .others = 4}, "0/4");
    assert_dealt("01", (struct node_share){.place = 2, .others = 2}, "0/1");
    assert_dealt("01", (struct node_share){.place = 1, .others = 2}, "1/0");
    assert_dealt("0011", (struct node_share){.place = 0, .others = 1}, "0/1 1/1");
    assert_dealt("01", (struct node_share){.place = 3, .others = 3, .has_own_gpus = true}, "0/0 1/0");
}

static struct seat seat_at(const char *host, struct span cores)
{
    struct seat seat = {.host = ""};
    text_append(seat.host, sizeof seat.host, "%s", host);
    for (int core = cores.first; core < span_end(cores); core++)
        CPU_SET(core, &seat.cores);
    return seat;
}

static void test_only_ranks_on_the_same_node_and_cores_count(void **state)
{
    (void)state;
    const struct seat seats[] = {seat_at("a", (struct span){0, 8}), seat_at("b", (struct span){0, 8}),
                                 seat_at("a", (struct span){8, 8}), seat_at("a", (struct span){0, 8})};
    const int wanted[][3] = {{0, 2, 1}, {0, 0, 0}, {1, 2, 0}, {2, 2, 1}};
    for (int rank = 0; rank < COUNT_OF(seats); rank++) {
        const struct node_share share = node_share_of(seats, COUNT_OF(seats), rank);
        assert_memory_equal(((int[]){share.place, share.others, share.others_on_cores}), wanted[rank],
                            sizeof wanted[rank]);
    }
}

static void test_the_innermost_launcher_counts(void **state)
{
    (void)state;
    static const struct {
        const char *variables;
        int rank, size;
    } cases[] = {
        {"SLURM_NTASKS=4 SLURM_PROCID=0", 0, 1},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", 3, 4},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1", 0, 1},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5", 5, 8},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0", 0, 1},
        {"PMI_SIZE=3 PMI_RANK=2", 2, 3},
        {"PMI_SIZE=3 PMI_RANK=2 FDKRECON_MPI=off", 0, 1},
        {"PMI_SIZE=3 PMI_RANK=3", 0, 1},
        {"PMI_SIZE=many PMI_RANK=1", 0, 1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[256] = "", *rest = text;
        text_append(text, sizeof text, "%s", cases[i].variables);
        clearenv();
        while (rest) {
            const char *name = strsep(&rest, "=");
            setenv(name, strsep(&rest, " "), true);
        }
        const struct launcher launcher = launcher_detect();
        require(launcher.rank == cases[i].rank && launcher.size == cases[i].size, "%s gave rank %d of %d",
                cases[i].variables, launcher.rank, launcher.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gpus_are_dealt_out),
        cmocka_unit_test(test_only_ranks_on_the_same_node_and_cores_count),
        cmocka_unit_test(test_the_innermost_launcher_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
