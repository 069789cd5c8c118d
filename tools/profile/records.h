/* The records that the profiler's BPF program sends to user space, and its maps' values. */
#ifndef PROFILE_RECORDS_H
#define PROFILE_RECORDS_H

#include <deltac/internal/runtimes.h>
#include <deltac/trace.h>

#include "load/inode_id.h"

#define PROFILE_MAX_FRAMES 1024
#define MAX_KERNEL_FRAMES 255 /* and no more than kernel.perf_event_max_stack */
#define STACK_PAGE_BYTES 4096
#define RECORD_RING_BYTES (32U << 20)
#define MAX_RECORD_BYTES (64U << 10)

/* A uprobe's program can be preempted, so each CPU has several places to work in. */
#define SLOTS_PER_CPU 4

/*
 * Most of a stack is the same from one sample to the next. For each scratch slot, both sides
 * remember the page that was last sent in each slot, and it is not sent again.
 */
#define PAGE_SLOTS 512
#define PAGE_SLOT(address) ((address) / STACK_PAGE_BYTES % PAGE_SLOTS)

/*
 * A frame is one word: a run-time address with the flags of deltac/stack.h; or with
 * FRAME_IN_OBJECT, those flags, an object's number and an address in that object; or with
 * DELTAC_FRAME_INTERPRETED, the key of a struct name_record. In a walk that is handed over, the
 * interpreted frames that user space must place have anchors; see DELTAC_FRAME_ANCHOR.
 */
#define FRAME_IN_OBJECT DELTAC_FRAME_NOT_LOADED /* a bit that samples have no other use for */
#define FRAME_ADDRESS_BITS 40
#define FRAME_MAX_OBJECTS (1U << 20)

enum record_type {
	RECORD_SAMPLE,
	RECORD_PAGE,
	RECORD_SAME_PAGE, /* a struct page_record without its words */
	RECORD_CHOICE,
	RECORD_WAKE, /* a struct sample_header with only its IDs and time */
	RECORD_NAME,
	RECORD_CGROUP,
};

enum sample_flag {
	SAMPLE_IS_HANDED_OVER = 1, /* user space must finish its walk */
	SAMPLE_COPY_IS_CUT = 2,	   /* the ring buffer had no room for all of its stack */
	SAMPLE_HAS_TRAILER = 4,
};

struct sample_header {
	__u8 type;
	__u8 end;
	__u8 kernel_depth;
	__u8 flags;
	__u32 pid;
	__u64 time_ns;
	__u16 depth;
	__u16 slot; /* of scratch space, among those of all CPUs */
	__u32 tid;
	char command[16];
	__u64 cgroup; /* the key of a struct cgroup_record, or 0 */

	/* Then the user frames, the kernel frames, and perhaps a struct handover and a trailer. */
};

/* It is sent only if it is not all zeros, as it mostly is. */
struct sample_trailer {
	__u64 unread; /* as in struct deltac_iter */
	struct deltac_span span;
};

/* In a handover's key, with device 0: the VMA is anonymous memory. */
#define ANONYMOUS_INODE 1

/*
 * For a walk that has come to code for which the kernel has no entry. User space goes on from that
 * frame; or, if a runtime's loops were being counted, from where the count began.
 */
struct handover {
	struct deltac_walk walk; /* at the frame from which it goes on */
	__u64 kept;		 /* how many of the sample's frames come before that one */
	__u64 address;		 /* in that code */
	struct inode_id id;	 /* of the file that is mapped there */
	__u64 runtime_count;
	struct deltac_recorded_runtime runtimes[DELTAC_MAX_RUNTIMES];
	__u64 thread_pointer;
	__u64 probed_count; /* the record ends after that many */
	struct deltac_probed_return probed[DELTAC_MAX_PROBED_RETURNS];
};

/* What an IFUNC's resolver returned. Only type, pid and time_ns are set in the header. */
struct choice_record {
	struct sample_header header;
	__u64 address;
	__u64 stack_top;
};

/* It comes before the first sample that has this frame, and may come again. */
struct name_record {
	__u8 type;
	__u8 zeros[3];
	__u32 line;
	__u64 frame;
	struct deltac_name name; /* the record ends after the words that are in use */
};

#define CGROUP_PATH_BYTES 3584

/* The same for a cgroup of version 2. Its key is no frame's. */
struct cgroup_record {
	__u8 type;
	__u8 zeros[3];
	__u32 size; /* the record ends after so many bytes of the names */
	__u64 key;
	char names[CGROUP_PATH_BYTES + 256]; /* from the innermost; each ends in a NUL */
};

/* What user space knows of a process. The key is its stack_top, which a fork keeps. */
struct process_hint {
	__u64 has_jit_rules; /* in user space, so walks in JIT code are handed over */
};

/* A page of the stack, for user space to finish the next sample of the same scratch slot. */
struct page_record {
	__u8 type;
	__u8 zero;
	__u16 slot; /* of scratch space, among those of all CPUs */
	__u32 unused;
	__u64 time_ns;
	__u64 address;
	__u64 words[STACK_PAGE_BYTES / 8];
};

/* The value of the per-CPU array `counters`. */
struct sample_counters {
	__u64 dropped;
	__u64 bytes;
	__u64 ends[DELTAC_END_COUNT];
};

/* The value of the array `kernel_name`. The size is the kernel's KSYM_NAME_LEN. */
struct kernel_name {
	char text[512];
};

/* Whom the programs take stacks of, if their events are not those of single threads. */
enum filter {
	FILTER_NONE,
	FILTER_MEMBERS,
	FILTER_CGROUP, /* those in the map `cgroups`, who become members as they are seen */
};

/* The section .rodata.profile. */
struct profile_config {
	__u32 filter; /* enum filter */
	__u32 own_pid;
};

/* The array `members` has a bit for each process ID, in words. */
#define MEMBER_WORDS ((4U << 20) / 64)

#endif
