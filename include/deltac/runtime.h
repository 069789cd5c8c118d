/* SPDX-License-Identifier: MIT */
/*
 * What a walk must know about a file that holds an interpreter, and the names of
 * interpreted functions. Both are in pinned maps, so no size here may ever change.
 */
#ifndef DELTAC_RUNTIME_H
#define DELTAC_RUNTIME_H

#include <deltac/rule.h>

/* Append only. A walk passes over one that it does not know. */
enum deltac_interpreter {
	DELTAC_INTERPRETER_NONE,
	DELTAC_INTERPRETER_PYTHON,
};

/* Offsets in CPython's structs, each named for its struct and then its field; 0 if it has none. */
struct deltac_python_offsets {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, thread_cframe;
	__u16 cframe_previous, cframe_frame;
	__u16 frame_previous, frame_code, frame_instruction, frame_owner;
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable;
	/* Sizes. From 3.11 on, a code object's instructions follow its fixed part. */
	__u16 code_bytes, ascii_bytes, compact_bytes;
};

/* Its addresses are those of the ELF file. */
struct deltac_runtime {
	__u32 interpreter; /* enum deltac_interpreter */
	__u32 version;	   /* for Python, the 9 to 14 of 3.9 to 3.14 */
	__u64 state;	   /* the interpreter's global variables */
	/* The code of the function that runs interpreted frames: its hot part and its cold one. */
	struct {
		__u64 start, end;
	} loops[2];
	__extension__ union {
		__u64 room[10];
		struct deltac_python_offsets python;
	};
};

enum deltac_name_flag {
	DELTAC_FUNCTION_IS_CUT = 1, /* it lacks its end */
	DELTAC_SOURCE_IS_CUT = 2,   /* it lacks its beginning */
};

/*
 * Each text is an array of Unicode code points, of its width in bytes, and padded with
 * zeros. A text that could not be read has width 0.
 */
struct deltac_name {
	__u64 key; /* deltac_name_key */
	__u8 interpreter;
	__u8 flags; /* enum deltac_name_flag */
	__u8 function_width, source_width;
	__u32 used; /* in deltac_names, when a walk last met it: ktime in units of 2^30 ns */
	__u8 function[128];
	__u8 source[368];
};

/* deltac_names is an ARRAY. A name is in one of a run of slots, which begins at its key. */
#define DELTAC_NAME_SLOTS 4096
#define DELTAC_NAME_PROBES 8

/* A bijection in each argument, so two lists that differ in one word never have the same hash. */
DELTAC_INLINE __u64 deltac_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/*
 * A key depends on the texts alone. So it means the same in every process and at any
 * time, whatever has become of the object that had the name, and it shows up a torn copy.
 */
DELTAC_INLINE __u64 deltac_name_key(const struct deltac_name *name)
{
	const __u64 *words = (const __u64 *)name;
	__u64 even = (__u32)words[1], odd = 0;

	for (unsigned long i = 2; i < sizeof(*name) / 8; i += 2) {
		even = deltac_mix(even, words[i]);
		odd = deltac_mix(odd, words[i + 1]);
	}
	return deltac_mix(deltac_mix(1, even), odd) | 1ULL << 63;
}

#endif
