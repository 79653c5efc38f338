/* Each vendor's files, beside a set of images that fits the samples. */
#include "config/draft.h"
#include "tests/fuzz/target.h"
#include "tests/scanner/made_up.h"

#include <stdio.h>
#include <unistd.h>

/* A longer scan is read, but taken no further: its time would be spent on lists, not on parsing. */
enum { MOST_FOLLOWED_VIEWS = 100 };

static void keep_changed(struct seeds *seeds, const struct vendor *vendor, const char *from, const char *to)
{
    write_scan(vendor, from, to);
    seeds_keep(seeds);
}

static void seed_nikon(struct seeds *seeds)
{
    keep_changed(seeds, &NIKON, NULL, NULL);
    keep_changed(seeds, &NIKON, "CentreOfRotationTop=0.26",
                 "ObjectOffsetX=0.1\nObjectRoll=0.2\nObjectTilt=1\nDetectorOffsetX=0.1\nDetectorOffsetY=0.1\n"
                 "CoefX1=1\nCoefX2=0.1\nScale=2\nInputDigits=4\nInputName=a\nSlant=1");
    keep_changed(
        seeds, &NIKON, "Units=mm",
        "VoxelsX=6\nVoxelsY=5\nVoxelsZ=4\nVoxelSizeX=0.06\nVoxelSizeY=0.06\nVoxelSizeZ=0.06\nOffsetZ=0.1\n"
        "RegionStartX=1\nRegionPixelsX=4\nRegionStartY=1\nRegionPixelsY=2\nObjectOffsetY=0\nCoefX0=0");
    write_text("a.ang", "Angles\n1: 0\n2: -45\n3: -90\n4: -130\n5: -180\n6: -225\n7: -270\n8: -315\n");
    keep_changed(seeds, &NIKON, "Use=False", "Use=True");
    keep_changed(seeds, &NIKON, "Use=False", "Use=True\nAngleFile_IgnoreErrors=True");
}

static void seed_skyscan(struct seeds *seeds)
{
    keep_changed(seeds, &SKYSCAN, NULL, NULL);
    keep_changed(seeds, &SKYSCAN, "[Acquisition]",
                 "Camera X/Y Ratio=1.001\n[Acquisition]\nScanning Start Angle=10\nImage Rotation=0.1\n"
                 "Number of connected scans=2\nTS modified according to=b_TS.csv\n"
                 "Maximum vertical TS=0\nMaximum horizontal TS=0");
    keep_changed(seeds, &SKYSCAN, "Positions=1", "Positions=2\nIntermediate Dat File Width=4");
}

static void seed_phoenix(struct seeds *seeds)
{
    keep_changed(seeds, &PHOENIX, NULL, NULL);
    keep_changed(
        seeds, &PHOENIX, "Enable=0",
        "Enable=1\n[Image]\nRight=19\n[Trajectory]\nActive=0\n[SectorScan]\nActive=0\n[CT]\nNoRotation=0");
    write_text(PHOENIX.path,
               "[GEOMETRY]\nFDD=202\nFOD=50.5\nVoxelsize=0.1\nCorrValue=1\nTiltAngle=0\n[Axis]\nXSample=0.1\n"
               "[ACQUISITION]\nNumberImages=8\nTotalRotation=360\nNoRot=0\nDimX=6\nDimY=4\n");
    seeds_keep(seeds);
    for (int is_pcj = 0; is_pcj < 2; is_pcj++) {
        struct path table = {""};
        text_append(table.text, sizeof table.text, "%s\n",
                    is_pcj ? "[Data]\n;ImgNr\tRS\tXD\tYS" : "ImgNr\tRotPos\tXDShift");
        for (int i = 0; i < 8; i++)
            text_append(table.text, sizeof table.text, "%d\t%d\t%d\t5\n", i + 1, 45 * i, i % 3 - is_pcj);
        write_text(is_pcj ? "c.pcj" : "c.pcp", table.text);
        keep_changed(seeds, &PHOENIX, NULL, NULL);
    }
}

static double wobble_mm(int view)
{
    return 0.1 * (view % 2);
}

static void seed_rx_solutions(struct seeds *seeds)
{
    keep_changed(seeds, &RX_SOLUTIONS, NULL, NULL);
    write_rx_table(8, NULL, NULL);
    keep_changed(seeds, &RX_SOLUTIONS, NULL, NULL);
    write_rx_table(8, NULL, wobble_mm);
    keep_changed(seeds, &RX_SOLUTIONS, "tiltZ='0'", "offsetXStack='1'");
    keep_changed(
        seeds, &RX_SOLUTIONS, "</conebeam>",
        "<beam spectrum='1 0' black_level='0'/><spot vertical='0 1'/><projections unused=''/></conebeam>");
}

static void seed_rtk(struct seeds *seeds)
{
    write_scan(&RTK, NULL, NULL);
    for (int i = 0; i < RTK.image_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%d.tif", RTK.images, i);
        unlink(name);
    }
    static const char HEADER[] = "NDims = 3\nDimSize = 2 2 8\nElementSpacing = 0.5 0.5 1\nOffset = -1 -1 0\n"
                                 "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n";
    const char *const changes[] = {
        "<GantryAngle>0<",
        "<OutOfPlaneAngle>1</OutOfPlaneAngle><InPlaneAngle>2</InPlaneAngle><GantryAngle>0<",
        "<SourceOffsetX>0.1</SourceOffsetX><ProjectionOffsetY>1</ProjectionOffsetY><GantryAngle>0<",
        "<RadiusCylindricalDetector>0</RadiusCylindricalDetector><Other>1</Other><GantryAngle>0<",
        "<Matrix>-202 0 0.25 -12.625\n0 -202 0 0\n0 0 1 -50.5</Matrix><GantryAngle>0<"};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        struct path stack = {""};
        text_append(stack.text, sizeof stack.text, "%s%032d", HEADER, 0);
        write_text("g.mha", stack.text);
        seeds_keep_text(seeds, replaced(RTK.text, changes[0], changes[i]).text);
    }
}

static void write_plastimatch_view(int view)
{
    const double sine = sin(view * M_PI / 4), cosine = cos(view * M_PI / 4);
    char name[32], text[512];
    snprintf(name, sizeof name, "p%04d.txt", view);
    snprintf(text, sizeof text,
             "2.5 1.5\n%.7f %.7f 0 0\n0 0 -4 10\n%.9f %.9f 0 0.25\n50\n200\n0 1 0\nExtrinsic\nIntrinsic\n",
             4 * cosine, 4 * sine, -sine / 200, cosine / 200);
    write_text(name, text);
    snprintf(name, sizeof name, "p%04d.pfm", view);
    write_image(name, 6, 4);
}

static void seed_plastimatch(struct seeds *seeds)
{
    for (int view = 0; view < 8; view++)
        write_plastimatch_view(view);
    seeds_keep(seeds);
}

/* As `info`, `init`, `simulate` and a run would take it. */
static bool parse_scanner(const struct fuzz_target *target, struct error *error)
{
    const char *path = target->files[0];
    struct import import;
    const bool is_read = import_read(path, &import, error);
    const int view_count = import.view_count;
    import_free(&import);
    if (!is_read || view_count > MOST_FOLLOWED_VIEWS)
        return is_read;

    cJSON *draft = NULL;
    struct config config;
    (void)draft_config(path, NULL, 0, &(struct observer){0}, &draft, error);
    cJSON_Delete(draft);
    const char *const settings[] = {"projections.allow_gaps=true", "simulation.detector=[6,4]"};
    (void)config_load(path, settings, COUNT_OF(settings), PURPOSE_SIMULATE, &config, error);
    config_free(&config);
    const bool ok = config_load(path, settings, 1, PURPOSE_RECONSTRUCT, &config, error);
    config_free(&config);
    return ok;
}

const struct fuzz_target scanner_targets[] = {
    {"nikon", {"a.xtekct", "a.ang"}, seed_nikon, parse_scanner, .may_name_files = true},
    {"skyscan", {"b_.log"}, seed_skyscan, parse_scanner, false},
    {"phoenix", {"c.pca", "c.pcj", "c.pcp"}, seed_phoenix, parse_scanner, false},
    {"rx_solutions", {"unireconstruction.xml", "geom.csv"}, seed_rx_solutions, parse_scanner, false},
    {"rtk", {"g.xml", "g.mha"}, seed_rtk, parse_scanner, false},
    {"plastimatch", {"p0000.txt", "p0001.txt"}, seed_plastimatch, parse_scanner, false},
    {0}};
