/* libFuzzer's entry points. `fuzzer --list` names the targets, and `fuzzer --target=NAME [--seeds=FOLDER]
 * ...` runs one; libFuzzer ignores options with two dashes. A target crashes inside its scratch folder, so
 * -artifact_prefix must be absolute. */
#include "tests/fuzz/target.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes);

/* Global, because libFuzzer passes no context. */
static const struct fuzz_target *target;
static void *scratch;
static int home_descriptor;

static const char *option(int count, char **arguments, const char *start)
{
    for (int i = 1; i < count; i++)
        if (strncmp(arguments[i], start, strlen(start)) == 0)
            return arguments[i] + strlen(start);
    return NULL;
}

static void remove_scratch(void)
{
    leave_scratch_folder(&scratch);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    const char *name = option(*count, *arguments, "--target="),
               *corpus = option(*count, *arguments, "--seeds=");
    const bool lists = option(*count, *arguments, "--list");
    for (int i = 0; (target = target_at(i)) && !(name && strcmp(name, target->name) == 0); i++)
        if (lists)
            puts(target->name);
    if (lists)
        exit(0);
    struct path folder = {".seeds-XXXXXX"};
    home_descriptor = open(".", O_PATH);
    require(target, "give --target=NAME, with a name from --list");
    require(!corpus || realpath(corpus, folder.text), "there is no folder %s", corpus);
    require(enter_scratch_folder(&scratch) == 0 && atexit(remove_scratch) == 0, "no scratch folder");
    if (!corpus)
        require(mkdtemp(folder.text), "no folder for the seeds");
    target_write_seeds(target, folder.text);
    return fchdir(home_descriptor);
}

/* Between inputs, libFuzzer's own paths must mean what they did on the command line. */
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes)
{
    struct error error;
    require(chdir(scratch) == 0, "the scratch folder is gone");
    (void)target_try(target, input, bytes, &error);
    require(fchdir(home_descriptor) == 0, "the working folder is gone");
    return 0;
}
