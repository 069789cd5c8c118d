/*
 * The interpreter of DW_CFA_* instructions. Each thread has its own. The caller owns the records
 * and the table.
 */
#ifndef EHFRAME_INTERPRET_H
#define EHFRAME_INTERPRET_H

#include "deltas/table.h"
#include "ehframe/records.h"

struct interpreter;

/* Runs the CIEs' instructions. NULL if memory runs out. Faults of FDEs will go to `faults`. */
struct interpreter *interpreter_new(const struct records *records, struct table *table,
				    enum deltac_source source, bool tracks_extra,
				    struct record_faults *faults);
void interpreter_drop(struct interpreter **in);

/*
 * Adds the rows of the records' FDEs [fde, end) to the table, after any that it has. One that is
 * damaged gets no rows, and one that we cannot run gets the rule "unsupported".
 */
void interpret_fdes(struct interpreter *in, const struct fde *fde, const struct fde *end);

#endif
