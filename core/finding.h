/* A finding is something that the data shows to be wrong with a scan. It has a stable name, and is repaired,
 * warned of or refused; docs/findings.md lists them all.
 *
 * A finding is an ordinary note or error whose text ends with its name in brackets, as a compiler's warning
 * ends with its option: "... [short-arc]". So whatever silences, collects, stores or forgets notes does the
 * same to findings, and finding_next() recovers them for the JSON result and the report. */
#ifndef FDK_CORE_FINDING_H
#define FDK_CORE_FINDING_H

#include "core/observer.h"
#include "core/text.h"

#include <stdint.h>

/* Results list findings in this order. Users' configs hold these names, so none may change. */
/* clang-format off */
#define EACH_FINDING(ROW) \
    /* The scan's description. */ \
    ROW(WRONG_LAYOUT, "wrong-layout") \
    ROW(WRONG_VALUES, "wrong-values") \
    ROW(WRONG_ANGLES, "wrong-angles") \
    ROW(WRONG_AXIS, "wrong-axis") \
    /* The angles that it covers. */ \
    ROW(SHORT_ARC, "short-arc") \
    ROW(ANGLE_GAPS, "angle-gaps") \
    ROW(STEEP_PITCH, "steep-pitch") \
    ROW(NARROW_FIELD, "narrow-field") \
    ROW(SMALL_OVERLAP, "small-overlap") \
    /* Its projections. */ \
    ROW(BAD_PROJECTIONS, "bad-projections") \
    ROW(REPEATED_END, "repeated-end") \
    ROW(STUCK_STAGE, "stuck-stage") \
    ROW(BROKEN_SERIES, "broken-series") \
    ROW(DRIFT, "drift") \
    ROW(STACK_OFFSETS, "stack-offsets") \
    /* The beam and the detector. */ \
    ROW(NO_AIR, "no-air") \
    ROW(SATURATION, "saturation") \
    ROW(TRUNCATION, "truncation") \
    ROW(FLAT_MISMATCH, "flat-mismatch") \
    ROW(ODD_FIELDS, "odd-fields") \
    ROW(FLUX, "flux") \
    ROW(SHADING, "shading") \
    ROW(ZINGERS, "zingers") \
    ROW(BAD_PIXELS, "bad-pixels") \
    ROW(DARK_PIXELS, "dark-pixels") \
    ROW(FAILED_LINES, "failed-lines")

enum finding {
#define FINDING_CONSTANT(constant, name) FINDING_##constant,
    EACH_FINDING(FINDING_CONSTANT)
#undef FINDING_CONSTANT
    FINDING_COUNT
};
/* clang-format on */

/* By enum finding; ends with NULL. */
extern const char *const FINDING_NAMES[FINDING_COUNT + 1];

enum finding_action { FINDING_REPAIRED, FINDING_WARNED, FINDING_REFUSED };

/* As the JSON result spells it. */
const char *finding_action_word(enum finding_action action);

/* The config's `accept`: bit n stands for finding n. "all" sets every bit. */
struct finding_set {
    uint64_t bits;
};

static const struct finding_set FINDINGS_ALL = {UINT64_MAX};

static inline bool finding_set_has(struct finding_set set, enum finding finding)
{
    return set.bits >> finding & 1;
}

/* The fault was repaired: a notice. */
void finding_repair(const struct observer *observer, enum finding finding, const char *format, ...)
    PRINTF_LIKE(3);

/* The volume suffers, but is the best that the data allows: a warning. */
void finding_warn(const struct observer *observer, enum finding finding, const char *format, ...)
    PRINTF_LIKE(3);

/* The volume would be grossly wrong: returns false with ERROR_REFUSED, and adds to the message how to accept
 * the finding. If it is accepted already, warns and returns true. So the message must suit both. */
bool finding_refuse(const struct observer *observer, struct finding_set accepted, enum finding finding,
                    struct error *error, const char *format, ...) PRINTF_LIKE(5);

/* A finding, as read back from a note or an error. */
struct finding_entry {
    enum finding finding;
    enum finding_action action;
    const char *text;
    int length; /* of the message, with which `text` starts */
};

/* Whether the text of a note or an error is a finding. If so, it fills all of `entry` but the action. */
bool finding_parse(const char *text, struct finding_entry *entry);

static inline bool text_is_finding(const char *text)
{
    return finding_parse(text, &(struct finding_entry){0});
}

/* Walks through the findings among a run's notes, in the table's order and without repeats. Start with a
 * `position` of 0. */
struct finding_cursor {
    const struct text_list *warnings, *notices;
    int position;
};

bool finding_next(struct finding_cursor *cursor, struct finding_entry *entry);

#endif
