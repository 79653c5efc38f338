#include "tests/engine/splits.h"

int main(void)
{
    return run_split_tests("\"cpu\"", 40);
}
