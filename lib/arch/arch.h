/*
 * What the toolchain must know about an architecture. Each has one constant
 * struct arch, defined in NAME.c beside this file, and other code asks that record
 * instead of testing the machine. The input's e_machine picks it, never the host.
 * What the unwinder must know is in <deltac/internal/arch/info.h>.
 */
#ifndef ARCH_ARCH_H
#define ARCH_ARCH_H

#include <deltac/internal/arch.h>

#include "base/util.h"

#define ARCH_REGISTERS 32 /* the DWARF numbers that a rule may name are below this */
#define ARCH_NO_REGISTER UINT32_MAX
#define ARCH_SKIPPED_BYTES 64
#define ARCH_NEAR_LABEL_BYTES 255

struct insn;
struct skim;

struct code_pattern {
	const char *bytes;
	size_t size;
};

/* An instruction that puts the address of a label into a register. Offsets are into the code. */
struct label_reference {
	size_t start, end; /* of the instruction */
	size_t label;
	unsigned int reg;
};

enum pc_relative {
	PC_RELATIVE_NO,
	PC_RELATIVE_ADDRESS,
	PC_RELATIVE_PAGE, /* a later instruction adds the rest */
};

struct arch {
	const char *name;	      /* as uname -m prints it */
	const char *display_name;     /* for messages */
	const char *name_32bit;	      /* of its ELFCLASS32 ABI, if that has a name of its own */
	uint16_t machine;	      /* e_machine */
	uint8_t number;		      /* enum deltac_arch */
	uint32_t relative_relocation; /* the type that stores load bias + addend */
	uint32_t word_relocation;     /* the type that stores symbol + addend */
	uint32_t ifunc_relocation;    /* the type that stores what the resolver at addend returns */
	/* Those that fill the GOT for TLS, from DELTAC_TLS_INITIAL_EXEC on. */
	uint32_t tls_relocations[3];

	/* DWARF register numbers, or ARCH_NO_REGISTER. */
	uint32_t sp, fp;
	uint32_t link;		/* where a call leaves the return address, if not on the stack */
	uint32_t pc;		/* as DWARF expressions name it */
	uint32_t extra;		/* gets rules of its own in files where a CFA is based on it */
	uint32_t vector_length; /* the pseudo-register for scalable vectors, such as SVE's VG */
	uint32_t callee_saved;	/* a bit for each such register, except sp and link */
	uint32_t caller_saved;	/* the other general registers, except sp */
	const char *registers[ARCH_REGISTERS]; /* readelf's names, for those that rules can use */

	/* Whether the linker describes PLT entries with the expression of DELTAC_PLT. */
	bool has_plt_rule;
	/* Whether CFI may use DW_CFA_AARCH64_negate_ra_state and its relatives. */
	bool has_ra_state_opcodes;

	/* Each encoding of the rt_sigreturn trampoline; an empty pattern ends the list. */
	struct code_pattern sigreturn[3];
	/* The offset of the interrupted sp in the signal frame, from the trampoline's sp. */
	int32_t signal_sp_offset;

	/* Instructions. Call the two hooks through decode() and padding_size() in decode.h. */
	unsigned int instruction_align;
	unsigned int max_instruction_bytes;
	unsigned int direct_call_bytes;
	/* Zero bytes decode to a valid instruction, so inference must refuse them itself. */
	bool zeros_are_valid;
	void (*decode)(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn);
	size_t (*padding_size)(const uint8_t *code, size_t size);
	/* Optional; see skim.h. */
	uint64_t (*skim_filter)(uint32_t registers, uint32_t bases);
	size_t (*skim)(const uint8_t *code, size_t size, uint64_t filter, struct skim *out);
	bool may_begin_padding[256]; /* by the first byte of a whole instruction */

	/*
	 * Do the bytes before `code` look like the end of a function? `before` and `after`
	 * say how many bytes can be read on each side. A wrong yes only costs inference a try.
	 */
	bool (*follows_function_end)(const uint8_t *code, size_t before, size_t after,
				     uint64_t vaddr);
	/*
	 * Optional. A number of bytes from `code` at which follows_function_end is false, at most
	 * ARCH_SKIPPED_BYTES.
	 */
	size_t (*skip_function_body)(const uint8_t *code, size_t before, size_t after,
				     uint64_t vaddr);
	/*
	 * Finds the first reference, at or after the aligned offset `from`, to a label
	 * that lies at most ARCH_NEAR_LABEL_BYTES ahead of it. False if there is none.
	 */
	bool (*find_label_reference)(const uint8_t *code, size_t size, size_t from,
				     struct label_reference *found);
	/* The first bytes that match glibc's trampoline for makecontext, or NULL. */
	const uint8_t *(*find_context_trampoline)(const uint8_t *code, size_t size);

	/* Optional. Do older kernels misread this instruction when a uprobe is put on it? */
	bool (*confuses_uprobes)(const uint8_t *code);
	/* Optional, for instructions that compute an address from pc and do not set uses_pc. */
	enum pc_relative (*pc_relative)(const uint8_t *code);

	/* OCaml allocates fp like any other register. */
	bool ocaml_takes_fp;

	/* The byte with which Go's prologues push fp. Used only if there is no link register. */
	uint8_t go_push_fp;
	/* From this frame size, Go fills a frame through a scratch register before it sets sp. */
	int32_t go_large_frame_bytes; /* 0: it never does */
};

#define ARCH_DECLARE(NUMBER, name, ...) extern const struct arch arch_##name;
DELTAC_EACH_ARCH(ARCH_DECLARE)

/* NULL for a machine that deltac does not handle. */
const struct arch *arch_by_machine(unsigned int machine);
const struct arch *arch_of_host(void);

/* A name for messages, for any e_machine: also one that deltac does not handle. */
const char *arch_machine_name(unsigned int machine, bool is_64bit);

struct arch_names {
	char text[96];
};

/* The architectures that deltac handles, as "A, B and C". */
struct arch_names arch_list_names(void);

static inline bool arch_has_register(const struct arch *arch, uint64_t reg)
{
	return reg < ARCH_REGISTERS && arch->registers[reg];
}

#endif
