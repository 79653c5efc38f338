/* However a job is cut up, one kind of device gives the same bits. */
#ifndef FDK_TESTS_RECON_SPLITS_H
#define FDK_TESTS_RECON_SPLITS_H

/* `device` is an entry of compute.devices, as JSON. `views` is a multiple of 4. Returns how many tests
 * failed. */
int run_split_tests(const char *device, int views);

#endif
