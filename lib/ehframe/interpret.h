/*
 * The interpreter of DW_CFA_* instructions. Each thread has its own. The caller fills in all of
 * it but `remembered`, and owns the records and the writer's table.
 */
#ifndef EHFRAME_INTERPRET_H
#define EHFRAME_INTERPRET_H

#include "base/bounds.h"
#include "ehframe/records.h"
#include "ehframe/state.h"

/*
 * aarch64's pointer authentication. These say whether the return address is signed, which rules
 * need not record, because the unwinder strips a signature from every return address.
 */
#define CFA_SET_RA_STATE 0x2b
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c
#define CFA_NEGATE_RA_STATE 0x2d
/* LLVM: DW_CFA_def_cfa and DW_CFA_def_cfa_sf, with an address space as a third operand. */
#define CFA_DEF_ASPACE_CFA 0x30
#define CFA_DEF_ASPACE_CFA_SF 0x31

enum outcome {
	OUTCOME_OK,
	OUTCOME_DAMAGED,	/* the instructions are cut short or invalid */
	OUTCOME_FOREIGN_OPCODE, /* an instruction of another vendor or machine */
	OUTCOME_TOO_DEEP,	/* DW_CFA_remember_state nests past LIMIT_STATE_NESTING */
};

/* The state after a CIE's initial instructions, in which each of its FDEs starts. */
struct cie_result {
	struct frame_state state;
	enum outcome outcome;
	/* Set by shortcut_prepare. */
	uint32_t short_code_align; /* 0 if the shortcut cannot take its FDEs */
	uint64_t tracked;	   /* the interpreter's, and a bit for the return address */
};

struct interpreter {
	const struct records *records;
	uint64_t extra;		   /* the extra register's number if it is tracked, or UINT64_MAX */
	uint64_t tracked;	   /* a bit each for sp, fp and a tracked extra register */
	uint64_t trampoline_sizes; /* a bit for each size that an FDE of rt_sigreturn may have */
	struct row_writer writer;
	struct frame_state remembered[LIMIT_STATE_NESTING]; /* DW_CFA_remember_state's stack */
};

/* Adds no rows. The result is good only for this interpreter, since it points to its caches. */
struct cie_result interpret_cie(struct interpreter *in, const struct cie *cie);

/*
 * Adds the FDE's rows to the writer's table. FDEs must come in address order. After a failure
 * some rows may have been added, and the caller removes them with table_undo.
 */
enum outcome interpret_fde(struct interpreter *in, const struct fde *fde,
			   const struct frame_state *initial);

/*
 * Runs one instruction that changes the register rules of `from`, and returns the cache for the
 * new ones. NULL if it is damaged, or there is no room for that cache.
 */
struct rule_cache *interpret_change(struct interpreter *in, const struct cie *cie,
				    const struct frame_state *initial,
				    const struct rule_cache *from, struct cursor instruction);

#endif
