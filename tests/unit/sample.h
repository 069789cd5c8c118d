/*
 * An ELF file with one CIE and one FDE, built in memory, so that tests can use bytes that no
 * assembler would emit. A struct sample owns the file and its blob until sample_free.
 */
#ifndef UNIT_SAMPLE_H
#define UNIT_SAMPLE_H

#include "compile/compile.h"
#include "run.h"
#include "validate/verdict.h"

#define SAMPLE_CODE 0x1000 /* where the code and the FDE's range begin */
#define SAMPLE_FDE_BYTES 0x800
#define SAMPLE_FDE_FIELDS 0x2048 /* the address of the FDE's first pointer */
#define SAMPLE_PROGRAM 0x2051	 /* and of its instructions, after the default fields */

/* The rule that the default x86-64 CIE gives, and its parts. */
#define RA_FP " ra=[cfa-8] fp=same"
#define ENTRY "cfa=rsp+8" RA_FP

/* A field that is left 0 gets what gcc emits. */
struct cfi {
	struct bytes program;
	uint16_t machine;
	struct bytes cie;	 /* from its version to its last instruction */
	struct bytes fde_fields; /* the start, the size and the augmentation data */
};

struct sample {
	struct file file;
	struct input input;
	struct blob blob;
};

void sample_compile(struct sample *sample, const struct cfi *cfi);
void sample_free(struct sample *sample);

struct verdict sample_verify(const struct sample *sample, const struct blob *blob);

/*
 * Compiles, and compares the rows with `want`: "RULE; OFFSET: RULE; ..." from
 * the FDE's start to its end, or "" for no rows. Rows must also pass validation.
 */
void assert_rows(const char *name, const struct cfi *cfi, const char *want);

#endif
