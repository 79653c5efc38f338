/* The settings that say what a reconstruction may run on. */
#ifndef FDK_ENGINE_COMPUTE_H
#define FDK_ENGINE_COMPUTE_H

#include <stdbool.h>

enum { DEVICE_CPU = -1, MOST_WORKERS = 64 };

struct devices_config {
    int count; /* 0: "auto" */
    int ordinals[MOST_WORKERS];
};

enum symmetry_choice { SYMMETRY_AUTO, SYMMETRY_EXACT, SYMMETRY_NEAR };

/* The other ranks on this process's node. It is no key; all zeros is a process by itself. */
struct node_share {
    int others;              /* how many there are */
    int others_on_cores;     /* those that may run on its cores */
    int peers, peers_before; /* those that see the same GPUs in the same order, and those of them with a lower
                                rank */
    struct gpu_share {
        bool is_left_to_others;
        int others;       /* that use it too */
    } gpus[MOST_WORKERS]; /* by ordinal; it holds where compute.devices is "auto" */
};

/* Zero stands for "choose". */
struct compute_config {
    struct devices_config devices;
    int device_memory_mb, host_memory_mb, threads;
    int lanes; /* the most samples to a texel: 1, 2 or 4, which is the default */
    enum symmetry_choice symmetry;
    int slabs;
    struct node_share node;
};

#endif
