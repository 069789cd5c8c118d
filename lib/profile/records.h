/* What the profiler's BPF program and user space share. */
#ifndef PROFILE_RECORDS_H
#define PROFILE_RECORDS_H

#include <deltac/stack.h>

#define PROFILE_MAX_FRAMES 1024
#define MAX_KERNEL_FRAMES 64
#define PIECE_BYTES 4096

enum record_type {
	RECORD_SAMPLE,
	RECORD_PIECE,
};

struct sample_header {
	__u8 type;
	__u8 end;
	__u8 kernel_depth;
	__u8 has_walk; /* it met code that the kernel has no mapping for */
	__u32 pid;
	__u64 time_ns;
	__u32 cookie; /* of the mappings that it was unwound with */
	__u16 depth;
	__u16 lane;
	char command[16];
	/* Then the user frames, the kernel frames, and with has_walk a struct deltac_walk. */
};

/* A page of the stack, for user space to finish the next sample of the same lane. */
struct stack_piece {
	__u8 type;
	__u8 zero;
	__u16 lane;
	__u32 size;
	__u64 time_ns;
	__u64 address;
	__u8 bytes[PIECE_BYTES];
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
