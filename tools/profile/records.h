/* What the profiler's BPF program and user space share. */
#ifndef PROFILE_RECORDS_H
#define PROFILE_RECORDS_H

#include <deltac/stack.h>

#define PROFILE_MAX_FRAMES 1024
#define MAX_KERNEL_FRAMES 255 /* and no more than kernel.perf_event_max_stack */
#define PIECE_BYTES 4096

/*
 * Most of a stack is the same from one sample to the next. For each lane, both sides
 * remember the page that was last sent in each slot, and it is not sent again.
 */
#define PIECE_SLOTS 512
#define PIECE_SLOT(address) ((address) / PIECE_BYTES % PIECE_SLOTS)

enum record_type {
	RECORD_SAMPLE,
	RECORD_PIECE,
	RECORD_SAME_PIECE, /* a struct stack_piece without its words */
	RECORD_CHOICE,
};

enum sample_flag {
	SAMPLE_HAS_WALK = 1,	/* it met code that the kernel has no mapping for */
	SAMPLE_COPY_IS_CUT = 2, /* the ring buffer had no room for all of its stack */
};

struct sample_header {
	__u8 type;
	__u8 end;
	__u8 kernel_depth;
	__u8 flags;
	__u32 pid;
	__u64 time_ns;
	__u32 cookie; /* of the mappings that it was unwound with */
	__u16 depth;
	__u16 lane;
	char command[16];
	/* Then the user frames, the kernel frames, and perhaps a struct deltac_walk. */
};

/* What an IFUNC's resolver returned. Only type, pid and time_ns are set in the header. */
struct choice_record {
	struct sample_header header;
	__u64 address;
	__u64 stack_top;
};

/* A page of the stack, for user space to finish the next sample of the same lane. */
struct stack_piece {
	__u8 type;
	__u8 zero;
	__u16 lane;
	__u32 unused;
	__u64 time_ns;
	__u64 address;
	__u64 words[PIECE_BYTES / 8];
};

/* A uprobe's program can be preempted, so each CPU has several places to work in. */
#define LANES_PER_CPU 4

/* The value of the per-CPU array `counters`. */
struct sample_counters {
	__u64 dropped;
	__u64 bytes;
	__u64 ends[DELTAC_END_COUNT];
};

#endif
