#include "tests/scanner/made_up.h"

#include "io/file/file.h"

#include <stdio.h>
#include <string.h>

const struct vendor NIKON = {
    "a.xtekct",
    "[XTekCT]\nName=a\nInputSeparator=_\nInputFolderName=\nOffsetX=4.5\n"
    "VirtualDetectorPixelsX=99\nSrcToObject=50.5\nSrcToDetector=202.0\nDetectorPixelsX=6\n"
    "DetectorPixelsY=4\nDetectorPixelSizeX=0.25\nDetectorPixelSizeY=0.25\nUnits=mm\n"
    "Projections=8\nInitialAngle=10.5\nAngularStep=45.0\nWhiteLevel=60000.0\n"
    "CentreOfRotationTop=0.26\nCentreOfRotationBottom=0.24\n"
    "[DICOM]\nTags=<a SrcToObject=\"1\"/>\n[CTPro]\nAngleFile_Use=False\n",
    "a_",
    4,
    1,
    9};

const struct vendor SKYSCAN = {
    "b_.log",
    "[System]\nScanner=SkyScan1272\nCamera Pixel Size (\xC2\xB5m)=12.5\n[Acquisition]\n"
    "Filename Prefix=b_\nFilename Index Length=8\nNumber Of Files=    9\n"
    "Number Of Rows=    4\nNumber Of Columns=    6\nCamera binning=2x2\n"
    "Optical Axis (line)=    2\nObject to Source (mm)=50.5\nCamera to Source (mm)=202.0\n"
    "Image Pixel Size (um)=6.25\nReference Intensity=57000\nRotation Step (deg)=45.000\n"
    "Flat Field Correction=ON\nRotation Direction=CC\nScanning Trajectory=ROUND\n"
    "Number Of Horizontal Offset Positions=1\n[Reconstruction]\nPostalignment=-0.75\n"
    "[File name convention]\nFilename Prefix=b__rec\n",
    "b_",
    8,
    0,
    9};

const struct vendor PHOENIX = {
    "c.pca",
    "[Geometry]\nFDD=202.0\nFOD=50.5\nVoxelSizeX=0.10000001\nCalibValue=-1.25\ncx=2.5\ncy=1.5\n"
    "DetectorRot=0.0\nTilt=0.0\n[CT]\nNumberImages=8\nRotationSector=360.0\n[VSensor]\n"
    "NumTiles=1\nSingleImgX=6\n[CalibValue]\nNumberImages=18\n[Image]\nLeft=0\nRight=11\n"
    "DimX=6\nDimY=4\nFreeRay=3000\n[Multiscan]\nActive=0\n[Helixscan]\nActive=0\n"
    "[DetectorShift]\nEnable=0\n[Detector]\nPixelsizeX=0.2\n",
    "c",
    5,
    1,
    9};

const struct vendor RX_SOLUTIONS = {
    "unireconstruction.xml",
    "<?xml version='1.0'?>\n<unireconstruction><conebeam>\n<volume_acquisition><voxelSize "
    "X='0.125'/></volume_acquisition>\n"
    "<profile turns='1' images='8' acquisition='Normal' operator='Ren\xC3\xA9'/>\n"
    "<acquisitioninfo><geometry sdd='202.0' sod='50.5'/></acquisitioninfo>\n"
    "<correction tiltZ='0' offsetX='0.5'/>\n</conebeam></unireconstruction>\n",
    "Proj/img_",
    5,
    0,
    8};

#define VIEW(angle) "<Projection><GantryAngle>" #angle "</GantryAngle></Projection>\n"
const struct vendor RTK = {
    "g.xml",
    "<?xml version='1.0'?>\n<!DOCTYPE RTKGEOMETRY>\n<RTKThreeDCircularGeometry version='3'>\n"
    "<SourceToIsocenterDistance>50.5</SourceToIsocenterDistance>\n"
    "<SourceToDetectorDistance>202</SourceToDetectorDistance>\n"
    "<ProjectionOffsetX>-0.25</ProjectionOffsetX>\n" VIEW(90) VIEW(45) VIEW(0) VIEW(315) VIEW(270) VIEW(225)
        VIEW(180) VIEW(135) "</RTKThreeDCircularGeometry>\n",
    "view",
    1,
    0,
    8};

struct path replaced(const char *text, const char *from, const char *to)
{
    struct path result = {""};
    require(strstr(text, from), "there is no %s to replace", from);
    for (const char *at; (at = strstr(text, from)); text = at + strlen(from))
        text_append(result.text, sizeof result.text, "%.*s%s", (int)(at - text), text, to);
    text_append(result.text, sizeof result.text, "%s", text);
    return result;
}

/* The readers go by the content, so the simplest format will do under any name. */
void write_image(const char *path, int columns, int rows)
{
    char bytes[1024] = "";
    struct error error;
    const int length = snprintf(bytes, sizeof bytes, "Pf\n%d %d\n-1\n", columns, rows);
    assert_ok(path_create_parents(path, &error), &error);
    write_bytes(path, bytes, (size_t)length + sizeof(float) * (size_t)(columns * rows));
}

void write_series(const char *prefix, int digits, int first_number, int count)
{
    for (int i = 0; i < count; i++) {
        struct path path;
        snprintf(path.text, sizeof path.text, "%s%0*d.tif", prefix, digits, first_number + i);
        write_image(path.text, 6, 4);
    }
}

void write_scan(const struct vendor *vendor, const char *from, const char *to)
{
    write_text(vendor->path, from ? replaced(vendor->text, from, to).text : vendor->text);
    write_series(vendor->images, vendor->digits, vendor->first_number, vendor->image_count);
}

void write_rx_table(int count, double (*height_mm)(int view), double (*aside_mm)(int view))
{
    char text[8192] =
        "name;;source;;;Imager Center;;;Imager Top;;;Imager Right;;;\n;x;y;z;x;y;z;x;y;z;x;y;z\n";
    for (int view = 0; view < count; view++) {
        const double y = -20 + (height_mm ? height_mm(view) : 0), x = aside_mm ? aside_mm(view) : 0;
        const double points[4][3] = {
            {0, y, 50.5}, {x, y + 0.25, -151.5}, {x, y + 1.25, -151.5}, {x + 1.5, y + 0.25, -151.5}};
        const double sine = sin(view * M_PI / 4), cosine = cos(view * M_PI / 4);
        text_append(text, sizeof text, "E:\\x\\Proj\\img_%05d.tif;", view);
        for (int i = 0; i < 4; i++)
            text_append(text, sizeof text, "%.7f;%.7f;%.7f;", cosine * points[i][0] + sine * points[i][2],
                        points[i][1], cosine * points[i][2] - sine * points[i][0]);
        text_append(text, sizeof text, "\n");
    }
    write_text("geom.csv", text);
}

bool load(const char *path, const char *settings, struct config *config, struct error *error)
{
    struct path joined = with_quotes(settings ? settings : "");
    const char *list[16];
    int count = 0;
    for (char *rest = settings ? joined.text : NULL; rest && count < COUNT_OF(list);)
        list[count++] = strsep(&rest, ";");
    return config_load(path, list, count, PURPOSE_RECONSTRUCT, config, error);
}

struct config loaded(const char *path, const char *settings)
{
    struct config config;
    struct error error;
    assert_ok(load(path, settings, &config, &error), &error);
    return config;
}

void expect_refusal(const char *path, const char *settings, const char *words)
{
    struct config config;
    struct error error;
    const bool ok = load(path, settings, &config, &error);
    config_free(&config);
    require(!ok, "%s was accepted; expected: %s", path, words);
    assert_error(ok, &error, ERROR_REFUSED, with_quotes(words).text);
}

struct path shown(const cJSON *value)
{
    struct path result;
    char *text = cJSON_PrintUnformatted(value);
    snprintf(result.text, sizeof result.text, "%s", text ? text : "nothing");
    cJSON_free(text);
    return result;
}

struct path printed(const struct config *config, const char *section)
{
    cJSON *json = config_section_to_json(config, section);
    const struct path result = shown(json);
    cJSON_Delete(json);
    return result;
}

void expect_words(const char *text, const char *words)
{
    require(strstr(text, with_quotes(words).text), "expected %s in %s", words, text);
}

struct path remarks_of(const struct import *import)
{
    struct path result = {""};
    for (int i = 0; i < import->note_count; i++)
        text_append(result.text, sizeof result.text, "%s%s\n",
                    import->notes[i].level == NOTE_WARNING ? "warning: " : "", import->notes[i].text);
    return result;
}

struct path names_of(const struct file_set *files)
{
    struct path result = {""};
    struct text_list paths = {0};
    struct error error;
    assert_ok(file_set_list(files, &paths, &error), &error);
    for (int i = 0; i < paths.count; i++)
        text_append(result.text, sizeof result.text, "%s ", path_name(paths.items[i]));
    text_list_free(&paths);
    return result;
}
