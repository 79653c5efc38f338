/* Saturating arithmetic for byte counts, and helpers for integers and ranges of them. */
#ifndef FDK_CORE_SIZE_H
#define FDK_CORE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

#define MIB ((uint64_t)1 << 20)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* An overflow saturates at this value, which no budget or allocator accepts. */
#define SIZE_OVERFLOW UINT64_MAX

static inline uint64_t size_add(uint64_t a, uint64_t b)
{
    return a > SIZE_OVERFLOW - b ? SIZE_OVERFLOW : a + b;
}

static inline uint64_t size_times(uint64_t a, uint64_t b)
{
    return b && a > SIZE_OVERFLOW / b ? SIZE_OVERFLOW : a * b;
}

static inline uint64_t size_times3(uint64_t a, uint64_t b, uint64_t c)
{
    return size_times(size_times(a, b), c);
}

static inline uint64_t size_less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t size_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t size_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* How many items of `item_bytes` fit, kept within [low, high]. */
static inline int size_count(uint64_t bytes, uint64_t item_bytes, int low, int high)
{
    return (int)size_max((uint64_t)low, size_min(bytes / size_max(item_bytes, 1), (uint64_t)high));
}

static inline int int_min(int a, int b)
{
    return a < b ? a : b;
}

static inline int int_max(int a, int b)
{
    return a > b ? a : b;
}

static inline int int_clamp(int value, int low, int high)
{
    return int_max(low, int_min(value, high));
}

static inline int divide_up(int value, int divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int round_up(int value, int multiple)
{
    return divide_up(value, multiple) * multiple;
}

/* The whole numbers first, first + 1, ..., first + count - 1. */
struct span {
    int first, count;
};

static inline int span_end(struct span span)
{
    return span.first + span.count;
}

static inline struct span span_between(int first, int end)
{
    const struct span span = {first, int_max(end - first, 0)};
    return span;
}

static inline struct span span_overlap(struct span a, struct span b)
{
    return span_between(int_max(a.first, b.first), int_min(span_end(a), span_end(b)));
}

/* The smallest span that holds both. An empty span is ignored. */
static inline struct span span_hull(struct span a, struct span b)
{
    if (a.count == 0 || b.count == 0)
        return a.count ? a : b;
    return span_between(int_min(a.first, b.first), int_max(span_end(a), span_end(b)));
}

/* By that many on each side. An empty span stays empty. */
static inline struct span span_widened(struct span span, int margin)
{
    return span.count ? span_between(span.first - margin, span_end(span) + margin) : span;
}

static inline bool span_holds(struct span span, int value)
{
    return value >= span.first && value < span_end(span);
}

#endif
