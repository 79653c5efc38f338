/* What each vendor's file yields, however it was saved, and what is refused. */
#include "tests/scanner/made_up.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PITCH "geometry.pixel_mm=0.5"
#define DISTANCES "{`source_to_axis_mm`:50.5,`source_to_detector_mm`:202,"

static const struct expectation {
    const struct vendor *vendor;
    const char *geometry, *projections;
    double offset_px;
    enum direction direction;
} EXPECTED[] = {
    {&NIKON, DISTANCES "`pixel_mm`:[0.25,0.25],`angles_deg`:{`start`:10.5,`step`:45}", "`flats`:60000", -1,
     DIRECTION_AS_GIVEN},
    {&SKYSCAN, DISTANCES "`pixel_mm`:[0.025,0.025],`angles_deg`:{`start`:0,`step`:45}", "`flats`:57000",
     -0.75, DIRECTION_AS_GIVEN},
    {&PHOENIX, DISTANCES "`pixel_mm`:[0.4,0.4],`angles_deg`:{`start`:0,`step`:45}", "`flats`:3000", -1.25,
     DIRECTION_AS_GIVEN},
    {&RX_SOLUTIONS, DISTANCES "`pixel_mm`:[0.5,0.5],`angles_deg`:{`start`:0,`step`:45}", "`flats`:`auto`",
     0.5, DIRECTION_AS_GIVEN},
    {&RTK, DISTANCES "`pixel_mm`:[0.5,0.5],`angles_deg`:{`start`:90,`step`:-45}", "`flip_rows`:true", 0.5,
     DIRECTION_AS_GIVEN},
};

static const char *settings_for(const struct vendor *vendor)
{
    return vendor == &RTK ? PITCH : NULL;
}

static void check(const struct expectation *expected)
{
    struct config config = loaded(expected->vendor->path, settings_for(expected->vendor));
    expect_words(printed(&config, "geometry").text, expected->geometry);
    expect_words(printed(&config, "geometry").text, "`direction`:`auto`,`axis_offset_px`:`auto`");
    expect_words(printed(&config, "projections").text, expected->projections);
    assert_near(config.geometry.scanner.axis_offset_px, expected->offset_px, 1e-9);
    assert_int_equal(config.geometry.stated.direction, expected->direction);
    assert_string_equal(config.import->unused, "");
    config_free(&config);
}

static void write_utf16(const char *path, const char *latin, bool is_big_endian)
{
    unsigned char bytes[8192] = {0xFF, 0xFF};
    bytes[!is_big_endian] = 0xFE;
    for (size_t i = 0; latin[i]; i++)
        bytes[2 + 2 * i + is_big_endian] = (unsigned char)latin[i];
    write_bytes(path, bytes, 2 + 2 * strlen(latin));
}

static struct path as_latin(const char *text)
{
    struct path result = {""};
    char *to = result.text;
    for (const unsigned char *from = (const unsigned char *)text; *from; from++)
        *to++ = (char)(*from >= 0xC2 ? (from++, (from[-1] & 3) << 6 | (from[0] & 0x3F)) : *from);
    return result;
}

/* Only in the numbers, and not in XML's declaration. */
static struct path with_commas(const char *text)
{
    struct path result;
    snprintf(result.text, sizeof result.text, "%s", text);
    for (char *at = strchr(result.text, '\n'); at && *at; at++)
        *at = *at == '.' && isdigit((unsigned char)at[1]) ? ',' : *at;
    return result;
}

static struct path in_lower_case(const char *text)
{
    struct path result;
    snprintf(result.text, sizeof result.text, "%s", text);
    const char *doctype_end = strstr(result.text, "RTKGEOMETRY");
    for (char *at = result.text; *at; at++)
        *at = (char)(doctype_end && at < doctype_end ? *at : tolower((unsigned char)*at));
    return result;
}

static void each_file_reads_alike_however_it_was_saved(void **state)
{
    for (int i = 0; i < COUNT_OF(EXPECTED); i++) {
        const struct vendor *vendor = EXPECTED[i].vendor;
        write_scan(vendor, NULL, NULL);
        struct path marked;
        snprintf(marked.text, sizeof marked.text, "\xEF\xBB\xBF%s", vendor->text);
        const struct path forms[] = {replaced(vendor->text, "\n", "\n"),
                                     replaced(vendor->text, "\n", " \r\n"),
                                     marked,
                                     as_latin(vendor->text),
                                     with_commas(vendor->text),
                                     in_lower_case(vendor->text)};
        for (int form = 0; form < COUNT_OF(forms) + 2; form++) {
            if (form < COUNT_OF(forms))
                write_text(vendor->path, forms[form].text);
            else
                write_utf16(vendor->path, as_latin(vendor->text).text, form % 2);
            check(&EXPECTED[i]);
        }
        assert_int_equal(leave_scratch_folder(state) | enter_scratch_folder(state), 0);
    }
}

static const struct change {
    const struct vendor *vendor;
    const char *from, *to, *words;
} OBSTACLES[] =
    {
        {&NIKON, "[XTekCT]", "[XTekHelixCT]", "helical"},

        {&NIKON, "Use=False", "Use=True", "asks for a.ang or _ctdata.txt"},
        {&RX_SOLUTIONS, "tiltZ='0'", "shearing='0.1'", "shearing in <correction> is 0.1"},
        {&RX_SOLUTIONS, "</conebeam>", "<projections unused='3 4'/></conebeam>",
         "projections as unused (3 4)"},
        {&RTK, ">0</GantryAngle>", ">0</GantryAngle><Matrix>-202 0 0 0 0 -202 0 0 0 0 1 -50.5</Matrix>",
         "Matrix in line 9 contradicts"},
        {&RTK, ">0</GantryAngle>",
         ">0</GantryAngle><Matrix>-202 0 0.25 -12.625 0 202 0 0 0 0 1 -50.5</Matrix>",
         "Matrix in line 9 contradicts"},
        {&SKYSCAN, "ROUND", "SPIRAL", "Scanning Trajectory is SPIRAL"},
        {&SKYSCAN, "Positions=1", "Positions=2",
         "camera positions (Number Of Horizontal Offset Positions) that are not joined"},
        {&PHOENIX, "[Helixscan]\nActive=0", "[Helixscan]\nActive=1", "helical"},
        {&PHOENIX, "NumTiles=1", "NumTiles=2", "2 detector positions that are not joined"},
        {&PHOENIX, "\nTilt=0.0", "\nTilt=45", "laminography"},
        {&PHOENIX, "[Multiscan]\nActive=0", "[SectorScan]\nActive=1", "[SectorScan] is active"},
        {&RX_SOLUTIONS, "Normal", "Helical", "helical or laminography"},
        {&RX_SOLUTIONS, "turns='1'", "turns='3'", "3 turns"},
        {&RTK, "ProjectionOffsetX>-0.25</ProjectionOffsetX",
         "RadiusCylindricalDetector>202</RadiusCylindricalDetector", "the detector is curved"},
        {&RTK, ">202<", ">0<", "parallel-beam"},

},
  MISTAKES[] =
      {
          {&NIKON, "SrcToObject=50.5\n", "", "[XTekCT] has no SrcToObject"},
          {&NIKON, "=50.5", "=1,050.5", "line 7: SrcToObject is `1,050.5`; expected a number above 0"},
          {&NIKON, "=50.5", "=nan", "SrcToObject is `nan`"},
          {&NIKON, "=50.5", "=250.5", "probably swapped"},
          {&NIKON, "Projections=8", "Projections=8.5", "expected a whole number"},
          {&NIKON, "Projections=8", "Projections=9000000000", "at most 4 million"},
          {&NIKON, "Units=mm", "SrcToObject=60", "50.5 in line 7, but 60 in line 13"},
          {&NIKON, "Units=mm", "Units=px", "Units is `px`"},
          {&NIKON, "DetectorPixelsX=6", "DetectorPixelsX=12", "states images of 12 x 4 pixels"},
          {&SKYSCAN, "2x2", "twice", "Camera binning is `twice`"},
          {&SKYSCAN, "[Acquisition]", "[Other]", "not a scanner file"},
          {&PHOENIX, "NumberImages=8\n", "", "[CT] has no NumberImages"},
          {&RX_SOLUTIONS, "</conebeam>", "", "line 7: not valid XML (mismatched tag)"},
          {&RX_SOLUTIONS, "conebeam", "parallelbeam", "parallel-beam"},
          {&RX_SOLUTIONS, "sod='50.5'", "sod='far'", "line 5: sod is `far`"},
          {&RTK, "RTKGEOMETRY", "a [<!ENTITY b 'c'>]", "DOCTYPE holds declarations"},
          {&RTK, ">50.5<", ">0<", "needs a SourceToIsocenterDistance"},
},
  REMARKS[] = {
      {&NIKON, "Units=mm", "DetectorSkewAngle=0.3\nObjectOffsetY=0.0\nObjectTilt=0.5",
       "not applied: DetectorSkewAngle=0.3\n"},
      {&NIKON, "Use=False", "Use=True\nAngleFile_IgnoreErrors=True", "warning: AngleFile_Use asks for"},
      {&SKYSCAN, "Correction=ON", "Correction=OFF", "warning: Flat Field Correction was off"},
      {&SKYSCAN, "=ROUND", "=ROUND\nInclination in lifting(um/mm)=1.5", "Inclination in lifting(um/mm)=1.5"},
      {&PHOENIX, "[Multiscan]\nActive=0", "[Multiscan]\nActive=1", "one part of a stacked scan"},
      {&RTK, ">0</GantryAngle>", ">0</GantryAngle><Wobble>2</Wobble>", "not applied: Wobble=2"},
};

static void what_fdk_cannot_do_is_described_but_refused(void **state)
{
    (void)state;
    for (const struct change *change = OBSTACLES; change < OBSTACLES + COUNT_OF(OBSTACLES); change++) {
        write_scan(change->vendor, change->from, change->to);
        expect_refusal(change->vendor->path, settings_for(change->vendor), change->words);
        struct import import;
        struct error error;
        assert_ok(import_read(change->vendor->path, &import, &error), &error);
        assert_near(import.scanner.source_to_axis_mm, 50.5, 1e-9);
        import_free(&import);
    }
}

static void mistakes_are_named(void **state)
{
    (void)state;
    for (const struct change *change = MISTAKES; change < MISTAKES + COUNT_OF(MISTAKES); change++) {
        write_scan(change->vendor, change->from, change->to);
        expect_refusal(change->vendor->path, settings_for(change->vendor), change->words);
    }
}

static void what_is_not_understood_is_reported(void **state)
{
    (void)state;
    for (const struct change *change = REMARKS; change < REMARKS + COUNT_OF(REMARKS); change++) {
        write_text(change->vendor->path, replaced(change->vendor->text, change->from, change->to).text);
        struct import import;
        struct error error;
        assert_ok(import_read(change->vendor->path, &import, &error), &error);
        expect_words(remarks_of(&import).text, change->words);
        import_free(&import);
    }
}

static void expect_geometry(const struct vendor *vendor, const char *from, const char *to, const char *words)
{
    write_scan(vendor, from, to);
    struct config config = loaded(vendor->path, NULL);
    config.geometry.axis_offset_origin = config.geometry.axis_tilt_origin =
        config.geometry.row_offset_origin = ORIGIN_GIVEN;
    expect_words(printed(&config, "geometry").text, words);
    config_free(&config);
}

static void other_layouts_are_understood(void **state)
{
    (void)state;
    expect_geometry(&NIKON, NULL, NULL, "`axis_tilt_deg`:-1.1457");
    expect_geometry(&NIKON, "CentreOfRotationTop=0.26\nCentreOfRotationBottom=0.24",
                    "ObjectOffsetX=0.125\nObjectRoll=0.5\nDetectorOffsetY=0.25",
                    "`axis_offset_px`:-2,`axis_tilt_deg`:0.5,`row_offset_px`:1,");
    expect_geometry(&NIKON, "Units=mm", "Units=cm", "505,`source_to_detector_mm`:2020,`pixel_mm`:[2.5,2.5]");
    expect_geometry(&SKYSCAN, "Camera to Source (mm)=202.0\n", "",
                    "`source_to_detector_mm`:50.5,`pixel_mm`:[0.00625,");
    expect_geometry(&SKYSCAN, "Camera binning=2x2\n", "", "`pixel_mm`:[0.025,");
    expect_geometry(&SKYSCAN, "(line)=    2", "(line)=3", "`row_offset_px`:-1.5,");
    expect_geometry(&SKYSCAN, "=6.25", "=6.75", "`pixel_mm`:[0.027,0.027]");
    expect_geometry(&SKYSCAN, "=6.25", "=6.2501", "`pixel_mm`:[0.025,0.025]");
    expect_geometry(&SKYSCAN, "[Reconstruction]",
                    "Number of connected scans=2\nCurrent scan number=2\n[Reconstruction]\n"
                    "Sub-scan post alignment [0]=0.5\nSub-scan post alignment [1]=1.5",
                    "`axis_offset_px`:1.5,");
    expect_geometry(&RX_SOLUTIONS, "tiltZ='0'", "offsetXStack='3'", "`axis_offset_px`:0.5,");
    write_text("a.ang", "Angles\n1: 0\n2: -45\n3: -90\n4: -130\n5: -180\n6: -225\n7: -270\n8: -315\n");
    expect_geometry(&NIKON, "Use=False", "Use=True", "`angles_deg`:[-10.5,-55.5,-100.5,-140.5,");
    write_text("a.ang", "Angles\n1: 0\n2: 45\n4: 135\n");
    expect_refusal(NIKON.path, NULL, "a.ang: line 4: expected the number 3");
    write_text("c.pcp", "ImgNr\tRotPos\tXDShift\n1\t0\t1\n2\t45,5\t-3\n");
    write_scan(&PHOENIX, NULL, NULL);
    expect_refusal(PHOENIX.path, NULL, "c.pcp: the file lists 2 images, but NumberImages is 8");
}

static void phoenix_tables_give_angles_and_shifts(void **state)
{
    (void)state;
    /* Image 3 was taken again, and the detector stands 8 mm aside. */
    static const char TABLE[] =
        "[Data]\n;ImgNr\tYS\t\tRS\t\tXD\n1\t7\t0\t8\n2\t7\t45\t8,4\n3\t7\t1\t1\n3\t7\t91\t7,6\n"
        "4\t7\t135\t8\n5\t7\t180\t8\n6\t7\t225\t8\n7\t7\t270\t8\n8\t7\t315\t8\n9\t7\t360\t8\n";
    write_text("C.PCJ", TABLE);
    expect_geometry(&PHOENIX, NULL, NULL, "`angles_deg`:[0,45,91,135,");
    expect_geometry(&PHOENIX, NULL, NULL, "`shifts_px`:[0,1,-1,0,0,0,0,0],`shift_factor`:`auto`");
    write_text("C.PCJ", replaced(TABLE, "8\t7\t315", "8\t9\t315").text);
    expect_refusal(PHOENIX.path, NULL, "the sample moves 2 mm along the axis");
    write_text("C.PCJ", replaced(replaced(TABLE, "8\t7\t315", "8\t9\t315").text, "YS", "XS").text);
    expect_refusal(PHOENIX.path, NULL, "the sample moves 2 mm across the axis (XS");
}

/* The source is on +x and then on +y, round an isocentre at z = 3. */
static void plastimatch_matrices_need_no_more_than_their_numbers(void **state)
{
    (void)state;
    write_text("v0.txt", "3,5 1,5\n0 2 0 0\n0 0 -2 6\n-0,005 0 0 0,25\n50\n200\n");
    write_text("v1.txt", "3.5 1.5\n-2 0 0 0\n0 0 -2 6\n0 -0.005 0 0.25\n50\n200\n0 -1 0\nExtrinsic\n");
    write_image("v0.pfm", 6, 4);
    expect_refusal("v1.txt", NULL, "v0.pfm is missing");
    write_image("v1.pfm", 6, 4);
    struct config config = loaded("v1.txt", NULL);
    expect_words(printed(&config, "geometry").text,
                 ":200,`pixel_mm`:[0.5,0.5],`angles_deg`:{`start`:90,`step`:90}");
    expect_words(printed(&config, "projections").text, "`flip_columns`:false,`flip_rows`:true");
    expect_words(remarks_of(config.import).text, "the isocentre, (0, 0, 3)");
    assert_near(config.geometry.scanner.axis_offset_px, 1, 1e-9);
    config_free(&config);
    write_text("v0.txt", "3.5 1.5\n0 2 0 0\n");
    expect_refusal("v1.txt", NULL, "v0.txt: expected the image's centre");
}

static double helix(int view)
{
    return 0.5 * view;
}

static double second_turn(int view)
{
    return view < 8 ? 0 : 2;
}

static void rx_poses_show_stacks_helices_and_tiles(void **state)
{
    (void)state;
    write_rx_table(8, NULL, NULL);
    expect_geometry(&RX_SOLUTIONS, NULL, NULL, "`axis_offset_px`:0.5,`axis_tilt_deg`:0,`row_offset_px`:0.5,");
    write_rx_table(7, NULL, NULL);
    expect_refusal("geom.csv", NULL, "geom.csv lists 7 projections, but unireconstruction.xml states 8");
    write_rx_table(8, helix, NULL);
    expect_geometry(&RX_SOLUTIONS, NULL, NULL, "`heights_mm`:[0,0.5,1,1.5,");

    write_scan(&RX_SOLUTIONS, "turns='1' images='8'", "turns='2' images='16'");
    write_series(RX_SOLUTIONS.images, 5, 8, 8);
    write_rx_table(16, NULL, second_turn);
    expect_refusal("geom.csv", NULL, "positions that are not joined");
    write_rx_table(16, second_turn, NULL);
    struct config config = loaded("geom.csv", NULL);
    expect_words(printed(&config, "geometry").text, "`heights_mm`:[0,0,0,0,0,0,0,0,2,2,");
    config_free(&config);
}

/* Under a sanitiser this finds more than it asserts. */
static void a_file_cut_or_garbled_anywhere_is_read_or_refused(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(EXPECTED); i++) {
        const struct vendor *vendor = EXPECTED[i].vendor;
        write_scan(vendor, NULL, NULL);
        for (size_t at = 0; at < strlen(vendor->text); at++) {
            struct path text = replaced(vendor->text, "\n", "\n");
            text.text[at] = at % 2 ? '\0' : "0-9e[=<\n\xB5"[random_whole(&seed, 0, 8)];
            write_text(vendor->path, text.text);
            struct config config;
            struct error error;
            const bool ok = load(vendor->path, settings_for(vendor), &config, &error);
            require(ok || (error.kind == ERROR_REFUSED && strstr(error.message, vendor->path)), "%s",
                    error.message);
            config_free(&config);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_file_reads_alike_however_it_was_saved),
        scratch_test(what_fdk_cannot_do_is_described_but_refused),
        scratch_test(mistakes_are_named),
        scratch_test(what_is_not_understood_is_reported),
        scratch_test(other_layouts_are_understood),
        scratch_test(phoenix_tables_give_angles_and_shifts),
        scratch_test(plastimatch_matrices_need_no_more_than_their_numbers),
        scratch_test(rx_poses_show_stacks_helices_and_tiles),
        scratch_test(a_file_cut_or_garbled_anywhere_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
