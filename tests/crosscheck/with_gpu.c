/* Usage: with_gpu PROGRAM ARGUMENT...
 * Runs the program if there is a GPU. Otherwise it reports a skipped test, far sooner than pytest could. */
#include "tests/support/gpu.h"

#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    if (!gpu_is_present())
        return EXIT_SKIPPED;
    execvp(arguments[1], arguments + 1);
    perror(arguments[1]);
    return 1;
}
