/* The HTML report of a reconstruction. It is made from samples taken while the volume is written, so its
 * time and memory hardly depend on the volume's size. */
#ifndef FDK_REPORT_REPORT_H
#define FDK_REPORT_REPORT_H

#include "report/facts.h"

struct report;

/* Call it once the job is prepared and its output's range is settled. `given` is the config as the user wrote
 * it, which shows which keys were "auto". Both must outlive the report. Returns NULL if memory is out; the
 * functions below take that too. */
struct report *report_start(const struct config *given, const struct job *job);

/* For MPI ranks other than 0, which only collect samples; rank 0 makes the page. */
struct report *report_start_sampling(const struct job *job);
void report_free(struct report *report);

/* A sink that collects the samples. It must be given every slice, and never fails. NULL if `report` is. */
const struct sink *report_sink(struct report *report);

/* The same, but it can also save and restore the samples, for resumed runs and MPI ranks. */
const struct slice_observer *report_slice_observer(struct report *report);

/* Fills an empty page, which must be freed whether or not this succeeds. */
bool report_compose(struct report *report, const struct report_facts *facts, struct html *page,
                    struct error *error);

#endif
