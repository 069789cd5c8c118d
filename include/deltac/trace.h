/* SPDX-License-Identifier: MIT */
/* What deltac_trace gives (deltac/trace.bpf.h), for BPF programs and user space alike. */
#ifndef DELTAC_TRACE_H
#define DELTAC_TRACE_H

#include <deltac/stack.h>

/* Where `deltac load` pins its maps by default: a loader's pin root. */
#define DELTAC_PIN_DIR "/sys/fs/bpf/deltac/native"

/* IDs of stacks and traces lie from this up to twice it, above those of the kernel's stack maps. */
#define DELTAC_FIRST_ID (1U << 30)

/*
 * `file` is a file ID, as `deltac id` prints it, and `address` an ELF address in that
 * file. File 0 is code in no known file; the address is then the run-time
 * one. It carries DELTAC_FRAME_EXACT and DELTAC_FRAME_GUESS, which
 * deltac_frame_address strips. A return address is not decremented.
 *
 * With DELTAC_FRAME_NOT_LOADED the address is the run-time one too, and `file` is no ID
 * but a tag, by which deltac can name the frame on this host once the file is loaded.
 *
 * With DELTAC_FRAME_INTERPRETED, `file` is a key into the pinned map deltac_names,
 * and the address is a line number.
 */
struct deltac_frame {
	__u64 file, address;
};

struct deltac_trace {
	__u32 depth;
	__u32 end; /* enum deltac_end: why the walk ended */
	/* From the current pc to the root. Those past `depth` are not written. */
	struct deltac_frame frames[DELTAC_MAX_FRAMES];
};

/* The span of a distributed trace that a thread is in. The bytes are in the order of their hex
 * form. */
struct deltac_span {
	__u8 trace_id[16];
	__u8 span_id[8];
	__u8 transaction_id[8]; /* of its local root; zeros if the library does not tell it */
} __attribute__((aligned(8)));

#endif
