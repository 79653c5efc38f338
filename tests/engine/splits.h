/* However a job is divided into slabs, workers and threads, one kind of device gives the same bits. */
#ifndef FDK_TESTS_ENGINE_SPLITS_H
#define FDK_TESTS_ENGINE_SPLITS_H

/* `device_json` is an entry of compute.devices, and `view_count` a multiple of 4. Returns the number of
 * failed tests. */
int run_split_tests(const char *device_json, int view_count);

#endif
