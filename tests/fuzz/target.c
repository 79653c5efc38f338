#include "tests/fuzz/target.h"

#include "core/size.h"
#include "core/text.h"
#include "io/file/file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct seeds {
    const struct fuzz_target *target;
    const char *folder;
    int count;
};

const struct fuzz_target *target_at(int index)
{
    const struct fuzz_target *const lists[] = {config_targets, scanner_targets, image_targets, volume_targets,
                                               state_targets};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const struct fuzz_target *target = lists[i]; target->name; target++)
            if (index-- == 0)
                return target;
    return NULL;
}

char *read_whole(const char *path, size_t *bytes)
{
    struct stat status;
    *bytes = 0;
    if (stat(path, &status) != 0)
        return NULL;
    FILE *file = fopen(path, "rb");
    require(file, "cannot open %s", path);
    char *content = allocate_zeroed((size_t)status.st_size + 1, 1);
    *bytes = fread(content, 1, (size_t)status.st_size, file);
    fclose(file);
    return content;
}

void seeds_keep(struct seeds *seeds)
{
    struct path path = {""};
    text_append(path.text, sizeof path.text, "%s/seed-%d", seeds->folder, seeds->count++);
    FILE *input = fopen(path.text, "wb");
    require(input, "cannot create %s", path.text);
    const char *const *files = seeds->target->files;
    for (int i = 0; i < MOST_PARTS && files[i]; i++) {
        size_t bytes = 0;
        char *content = read_whole(files[i], &bytes);
        fputs(i ? PART_MARK : "", input);
        if (content)
            fwrite(content, 1, bytes, input);
        free(content);
        unlink(files[i]);
    }
    require(fclose(input) == 0, "cannot write %s", path.text);
}

void seeds_keep_text(struct seeds *seeds, const char *text)
{
    write_text(seeds->target->files[0], text);
    seeds_keep(seeds);
}

int target_write_seeds(const struct fuzz_target *target, const char *folder)
{
    struct error error;
    for (int i = 0; i < MOST_PARTS && target->files[i]; i++)
        assert_ok(path_create_parents(target->files[i], &error), &error);
    struct seeds seeds = {target, folder, 0};
    target->write_seeds(&seeds);
    return seeds.count;
}

/* Whether the input contains what could become an absolute path or "..". The zero bytes of UTF-16 are
 * ignored. */
static bool may_lead_out(const unsigned char *input, size_t bytes)
{
    unsigned char before = '=';
    for (size_t i = 0; i < bytes; i++) {
        const unsigned char here = input[i], next = i + 1 < bytes ? input[i + 1] : 0;
        const bool is_slash = here == '/' || (here == '\\' && before != '"');
        const bool opens_value = strchr("\"=:\\", before) || isspace(before);
        if ((is_slash && opens_value && next != '>') || (here == '.' && before == '.') ||
            (before == '\\' && bytes - i >= 4 && memcmp(input + i, "u002", 4) == 0))
            return true;
        before = here ? here : before;
    }
    return false;
}

bool target_try(const struct fuzz_target *target, const void *input, size_t bytes, struct error *error)
{
    const char *at = input, *end = at + bytes;
    for (int i = 0; i < MOST_PARTS && target->files[i]; i++) {
        const char *mark = memmem(at, (size_t)(end - at), PART_MARK, strlen(PART_MARK));
        const size_t length = (size_t)((mark ? mark : end) - at);
        if (i == 0 && target->may_name_files && may_lead_out(input, length))
            return REFUSE(error, "the input could lead out of the scratch folder");
        unlink(target->files[i]);
        if (length > 0 || i == 0)
            write_bytes(target->files[i], at, length);
        at = mark ? mark + strlen(PART_MARK) : end;
    }
    *error = (struct error){0};
    const bool ok = target->parse(target, error);
    require(ok || (error->kind == ERROR_REFUSED && error->message[0]), "an error of kind %d: %s", error->kind,
            error->message);
    return ok;
}
