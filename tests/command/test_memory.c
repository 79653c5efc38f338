/* Neither the volume nor the scan has to fit in the host's cap. */
#include "core/size.h"
#include "tests/command/workspace.h"

enum { CAP_MB = 16, OVERHEAD_MB = 64 };

#define LARGE_SCAN                                                                                           \
    "scan.json --set projections.files=large.tif --set projections.flats=60000 --set projections.darks=0 "   \
    "--set projections.count=80 --set simulation.detector=[1024,1024] --set geometry.pixel_mm=0.04"

static void run_capped(const char *arguments)
{
    const struct process *process =
        program_succeed("%s --set compute.host_memory_mb=%d --overwrite", arguments, CAP_MB);
    assert_in_range(process->peak_resident_bytes, MIB, (CAP_MB + OVERHEAD_MB) * MIB);
}

#define LARGE_VOLUME                                                                                         \
    "scan.json --set projections.every=9 --set volume.size=[400,400,264] --set volume.voxel_mm=0.05"

static void test_a_volume_ten_times_the_cap(void **state)
{
    (void)state;
    simulate_ball();
    run_capped(LARGE_VOLUME);
    assert_near(middle_voxel("volume.tif", 132), 0.02, 2e-4);
    run_capped(LARGE_VOLUME " --set output.path=slices/ --set compute.threads=32 --set "
                            "compute.devices=[\"cpu\",\"cpu\",\"cpu\"]");
    assert_near(middle_voxel("slices/slice_00132.tif", 0), middle_voxel("volume.tif", 132), 0);
}

#define SMALL_VOLUME " --set volume.size=[16,16,5] --set volume.voxel_mm=1 --set compute.threads=32"

static void test_a_scan_ten_times_the_cap(void **state)
{
    (void)state;
    simulate_ball();
    program_succeed("simulate " LARGE_SCAN);
    /* Binning and rotating make each thread in turn allocate a whole image. */
    const char *const runs[] = {
        LARGE_SCAN SMALL_VOLUME, LARGE_SCAN SMALL_VOLUME " --set projections.bin=2",
        LARGE_SCAN SMALL_VOLUME
        " --set projections.rotate_deg=90 --set compute.slabs=5 --set projections.crop=[0,128,0,128]"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        run_capped(runs[i]);
        assert_near(middle_voxel("volume.tif", 2), 0.02, 2e-4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_volume_ten_times_the_cap),
        scratch_test(test_a_scan_ten_times_the_cap),
    };
    return CAN_MEASURE ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_SKIPPED;
}
