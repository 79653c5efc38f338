/* Clocks, and sleeping. */
#ifndef FDK_OS_CLOCK_H
#define FDK_OS_CLOCK_H

#include <stdint.h>

#define NS_PER_SECOND INT64_C(1000000000)

/* A monotonic clock, for measuring durations. */
double clock_seconds(void);

/* The time of day, in nanoseconds since 1970. */
int64_t clock_epoch_ns(void);

/* A signal may end the sleep early. */
void sleep_seconds(double seconds);

#endif
