/* However a job is cut up, one kind of device gives the same bits. */
#ifndef FDK_TESTS_RECON_SPLITS_H
#define FDK_TESTS_RECON_SPLITS_H

/* The device is an entry of compute.devices; the views are a multiple of 4. Returns the failures. */
int run_split_tests(const char *device_json, int view_count);

#endif
