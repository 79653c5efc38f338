/* A libcuda.so.1 of CUDA 10.2, as far as the real runtime looks at one before it gives up. */
int cuDriverGetVersion(int *version);

int cuDriverGetVersion(int *version)
{
    *version = 10020;
    return 0;
}
