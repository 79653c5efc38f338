#include "tests/support/checksums.h"

#include "core/text.h"
#include "tests/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The 64-bit FNV-1a hash. */
static uint64_t checksum_of(const unsigned char *bytes, size_t count)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

void expect_checksum(const char *list, const char *name, const void *bytes, size_t count)
{
    const char *record_folder = getenv("FDK_RECORD_CHECKSUMS");
    struct path path = {""};
    text_append(path.text, sizeof path.text, "%s%s/%s.txt",
                record_folder ? record_folder : getenv("FDK_SOURCE_DIR"),
                record_folder ? "" : "/tests/checksums", list);
    char wanted[256], line[256];
    snprintf(wanted, sizeof wanted, "%016" PRIx64 " %s\n", checksum_of(bytes, count), name);
    FILE *file = fopen(path.text, record_folder ? "a" : "r");
    require(file, "cannot open %s", path.text);
    bool is_listed = record_folder && fputs(wanted, file) >= 0;
    while (!is_listed && fgets(line, sizeof line, file))
        is_listed = strcmp(line, wanted) == 0;
    fclose(file);
    require(is_listed, "the bits have changed: %s lacks the line %s", path.text, wanted);
}
