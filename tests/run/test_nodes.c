/* How ranks find each other, and divide a node's cores and GPUs. */
#include "engine/devices.h"
#include "run/cluster/launcher.h"
#include "run/cluster/node.h"
#include "tests/support/support.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 8 };

/* All ranks have the same, empty host name. */
static const struct rank_info ONE_NODE[MOST_RANKS];

/* A letter stands for a UUID. "ab b" is a rank that sees GPUs a and b, and one that sees b; "-" sees none.
 * GPU w is weak. */
static int parse_node(const char *text, struct visible_gpus ranks[MOST_RANKS])
{
    int count = 1;
    memset(ranks, 0, MOST_RANKS * sizeof *ranks);
    for (; *text; text++) {
        count += *text == ' ';
        if (*text == 'w')
            ranks[count - 1].is_weak[ranks[count - 1].count] = true;
        if (*text >= 'a')
            ranks[count - 1].uuids[ranks[count - 1].count++].bytes[15] = (unsigned char)*text;
    }
    return count;
}

/* The workers of each rank in turn. "a1c" is GPU a, which one worker of another rank uses too, and GPU c
 * alone. `ordinals` are those of compute.devices, or "" for "auto". */
static void assign(const char *node, const char *ordinals, char *found, size_t capacity)
{
    struct visible_gpus ranks[MOST_RANKS];
    const int count = parse_node(node, ranks);
    found[0] = '\0';
    for (int rank = 0; rank < count; rank++) {
        struct device_set *set = allocate_zeroed(1, sizeof *set);
        struct error error;
        assert_ok(node_assign_gpus(ONE_NODE, ranks, count, rank, &set->node, &error), &error);
        set->wanted.count = (int)strlen(ordinals);
        for (; set->count < (ordinals[0] ? set->wanted.count : ranks[rank].count); set->count++)
            set->entries[set->count].ordinal = ordinals[0] ? ordinals[set->count] - '0' : set->count;
        device_set_deal(set);
        text_append(found, capacity, "%s%s", rank ? " " : "", set->count ? "" : "-");
        for (const struct worker_device *entry = set->entries; entry < set->entries + set->count; entry++)
            text_append(found, capacity, "%c%.0d", ranks[rank].uuids[entry->ordinal].bytes[15],
                        entry->other_ranks_workers);
        free(set);
    }
}

static void test_gpus_are_assigned_by_their_uuids(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"abcd", "", "abcd"},
        {"abcd abcd", "", "ac bd"},
        {"abcd abcd abcd abcd", "", "a b c d"},
        {"ab cd", "", "ab cd"},
        {"a b c", "", "a b c"},
        {"ab ab cd cd", "", "a b c d"},
        {"ab ba", "", "a b"},
        {"ab a", "", "b a"},
        {"abcd ab", "", "cd ab"},
        {"a a a", "", "a2 a2 a2"},
        {"ab ab ab", "", "a1 b a1"},
        {"ab - a a", "", "b - a1 a1"},
        {"wa wa", "", "a1 a1"},
        {"awb awb", "", "a b"},
        {"aw aw", "01", "a w"},
        {"abcd abcd", "13", "b d"},
        {"ab ab", "0011", "a1b1 a1b1"},
        {"ab cd", "01", "ab cd"},
        {"ab cd ab cd", "01", "a c b d"},
        {"a a b", "0", "a1 a1 b"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char found[64];
        assign(cases[i][0], cases[i][1], found, sizeof found);
        require(strcmp(found, cases[i][2]) == 0, "%s with [%s] gave %s", cases[i][0], cases[i][1], found);
    }
}

/* Every way in which four ranks can see three GPUs, compared with a brute-force search over all
 * assignments. */
static void test_no_gpu_idles_and_none_is_shared_needlessly(void **state)
{
    (void)state;
    static const char *const subsets[] = {"a", "b", "c", "ab", "ca", "bc", "cba"};
    for (int node = 0; node < 7 * 7 * 7 * 4; node++) {
        const char *seen[] = {subsets[node % 7], subsets[node / 7 % 7], subsets[node / 49 % 7],
                              subsets[node / 343 * 2]};
        const struct short_text text = text_short("%s %s %s %s", seen[0], seen[1], seen[2], seen[3]);
        int least_squares = INT_MAX;
        for (int choice = 0; choice < 3 * 3 * 3 * 3; choice++) {
            int loads[3] = {0}, squares = 0;
            bool is_possible = true;
            for (int rank = 0, rest = choice; rank < 4; rank++, rest /= 3) {
                is_possible &= strchr(seen[rank], 'a' + rest % 3) != NULL;
                squares += 2 * loads[rest % 3]++;
            }
            least_squares = is_possible ? int_min(least_squares, squares) : least_squares;
        }
        char found[64];
        assign(text.text, "", found, sizeof found);
        int sharers = 0;
        for (const char *at = found; *at; at++)
            sharers += isdigit(*at) ? *at - '0' : 0;
        require(sharers == least_squares && !strchr(found, '-'), "%s gave %s", text.text, found);
        for (const char *gpu = "abc"; *gpu; gpu++)
            require(!strchr(text.text, *gpu) == !strchr(found, *gpu), "%s gave %s", text.text, found);
    }
}

static struct rank_info rank_info_at(const char *host, struct span cores)
{
    struct rank_info info = {.host = ""};
    text_append(info.host, sizeof info.host, "%s", host);
    for (int core = cores.first; core < span_end(cores); core++)
        info.cores.bits[core / 64] |= UINT64_C(1) << core % 64;
    return info;
}

static void test_only_ranks_on_the_same_node_and_cores_count(void **state)
{
    (void)state;
    const struct rank_info infos[] = {
        rank_info_at("a", (struct span){0, 8}), rank_info_at("b", (struct span){0, 8}),
        rank_info_at("a", (struct span){8, 8}), rank_info_at("a", (struct span){0, 8})};
    const int wanted[][3] = {{0, 2, 1}, {0, 0, 0}, {1, 2, 0}, {2, 2, 1}};
    for (int rank = 0; rank < COUNT_OF(infos); rank++) {
        struct node_share share = node_share_of(infos, COUNT_OF(infos), rank);
        struct visible_gpus gpus[MOST_RANKS];
        struct error error;
        assert_ok(node_assign_gpus(infos, gpus, parse_node("ab ab ab ab", gpus), rank, &share, &error),
                  &error);
        assert_memory_equal(((int[]){share.peers_before, share.others, share.others_on_cores}), wanted[rank],
                            sizeof wanted[rank]);
    }
}

static void test_the_innermost_launcher_counts(void **state)
{
    (void)state;
    static const struct {
        const char *variables;
        int rank, size;
        bool has_terminal;
    } cases[] = {
        {"SLURM_NTASKS=4 SLURM_PROCID=0", 0, 1, false},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", 3, 4, false},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1", 0, 4, false},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1", 0, 1, true},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=4294967290", 0, 1, false},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 SLURM_PTY_PORT=1", 2, 4, true},
        {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1 PMI_SIZE=4 PMI_RANK=0", 0, 1, true},
        {"SLURM_STEP_ID=4294967290 SLURM_PTY_PORT=1 PMI_SIZE=4 PMI_RANK=0", 0, 4, false},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5", 5, 8, false},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0", 0, 1, false},
        {"PMI_SIZE=3 PMI_RANK=2", 2, 3, false},
        {"PMI_SIZE=3 PMI_RANK=2 FDKRECON_MPI=off", 0, 1, false},
        {"PMI_SIZE=3 PMI_RANK=3", 0, 1, false},
        {"PMI_SIZE=many PMI_RANK=1", 0, 1, false},
    };
    const int inputs[] = {open("/dev/null", O_RDONLY), posix_openpt(O_RDWR | O_NOCTTY)};
    require(inputs[0] >= 0 && inputs[1] >= 0, "cannot open a terminal");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[256] = "", *rest = text;
        text_append(text, sizeof text, "%s", cases[i].variables);
        dup2(inputs[cases[i].has_terminal], STDIN_FILENO);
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
        cmocka_unit_test(test_gpus_are_assigned_by_their_uuids),
        cmocka_unit_test(test_no_gpu_idles_and_none_is_shared_needlessly),
        cmocka_unit_test(test_only_ranks_on_the_same_node_and_cores_count),
        cmocka_unit_test(test_the_innermost_launcher_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
