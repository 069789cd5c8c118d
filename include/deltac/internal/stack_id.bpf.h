/* SPDX-License-Identifier: MIT */
/*
 * A per-CPU buffer in which a stack is put together, and its entry in the caller's hash map of
 * stacks. A stack is a list of words, padded with zeros. Its ID is its hash, or if another stack
 * has that ID, one of the next few numbers.
 */
#ifndef DELTAC_STACK_ID_BPF_H
#define DELTAC_STACK_ID_BPF_H

#include <deltac/internal/scratch.bpf.h>
#include <deltac/trace.h>

/* Linux's numbers, on both machines. vmlinux.h has no errno.h. */
#define DELTAC_E2BIG 7
#define DELTAC_ENOMEM 12
#define DELTAC_EFAULT 14
#define DELTAC_EBUSY 16
#define DELTAC_EEXIST 17
#define DELTAC_EINVAL 22

/* Room for a struct deltac_trace. A per-CPU map's value has at most 32 KiB. */
#define DELTAC_MAX_ID_FRAMES 2000
#if DELTAC_MAX_FRAMES < 512
#define DELTAC_BUFFER_WORDS 1025
#elif DELTAC_MAX_FRAMES < DELTAC_MAX_ID_FRAMES
#define DELTAC_BUFFER_WORDS (2 * DELTAC_MAX_FRAMES + 1)
#else
#define DELTAC_BUFFER_WORDS (2 * DELTAC_MAX_ID_FRAMES + 1)
#endif
/* Words are hashed, compared and cleared this many at a time. */
#define DELTAC_BUFFER_STEP 16
#define DELTAC_ID_PROBES 4

/* It belongs to the walk that holds the scratch space with the same slot. */
struct deltac_buffer {
	__u64 used;	/* the words past these are 0 */
	__u64 capacity; /* of the map's value, in words */
	__u64 skip;	/* frames to leave out */
	/* A map or its value. Through memory, the verifier takes such a pointer for a number. */
	const void *pointer;
	__u64 result;
	__u32 id, zero;
	__u64 copy[DELTAC_BUFFER_STEP];
	__u64 words[DELTAC_BUFFER_WORDS + DELTAC_BUFFER_STEP];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_buffer));
	__uint(max_entries, DELTAC_LANES);
} deltac_buffers SEC(".maps") DELTAC_WEAK;

struct bpf_map___deltac {
	__u32 value_size;
} __attribute__((preserve_access_index));

/* Sets the capacity from the map in b->pointer. */
DELTAC_GLOBAL int deltac_measure_map(struct deltac_buffer *b)
{
	struct bpf_map___deltac *map = b ? (void *)b->pointer : NULL;
	__u64 words = BPF_CORE_READ(map, value_size) / 8;

	if (b)
		b->capacity = words < DELTAC_BUFFER_WORDS ? words : DELTAC_BUFFER_WORDS;
	return 0;
}

/* The DELTAC_BUFFER_STEP words from this one on, or NULL. */
DELTAC_INLINE __u64 *deltac_buffer_at(struct deltac_buffer *b, __u64 first)
{
	return deltac_is_at_most(&first, DELTAC_BUFFER_WORDS) ? b->words + first : NULL;
}

DELTAC_INLINE __u32 deltac_buffer_steps(__u64 words)
{
	return (words + DELTAC_BUFFER_STEP - 1) / DELTAC_BUFFER_STEP;
}

/* These are bodies of bpf_loop; 1 ends the loop. */
static long deltac_clear_step(__u32 step, struct deltac_buffer *const *buffer)
{
	__u64 *words =
		deltac_buffer_at(*buffer, (*buffer)->used + (__u64)step * DELTAC_BUFFER_STEP);

	if (words)
		__builtin_memset(words, 0, sizeof(*words) * DELTAC_BUFFER_STEP);
	return 0;
}

static long deltac_hash_step(__u32 step, struct deltac_buffer *const *buffer)
{
	const __u64 *words = deltac_buffer_at(*buffer, (__u64)step * DELTAC_BUFFER_STEP);
	__u64 even = (*buffer)->result, odd = 1;

	if (!words)
		return 1;
	for (int i = 0; i < DELTAC_BUFFER_STEP; i += 2) {
		even = deltac_mix(even, words[i]);
		odd = deltac_mix(odd, words[i + 1]);
	}
	(*buffer)->result = deltac_mix(deltac_mix(2, even), odd);
	return 0;
}

static long deltac_compare_step(__u32 step, struct deltac_buffer *const *buffer)
{
	struct deltac_buffer *b = *buffer;
	__u64 first = (__u64)step * DELTAC_BUFFER_STEP, count = b->capacity - first, difference = 0;
	const __u64 *words = deltac_buffer_at(b, first);

	if (!words)
		return 1;
	if (!deltac_is_at_most(&count, DELTAC_BUFFER_STEP - 1))
		count = DELTAC_BUFFER_STEP;
	else
		__builtin_memset(b->copy, 0, sizeof(b->copy));
	bpf_probe_read_kernel(b->copy, 8 * count, (const __u64 *)b->pointer + first);
	for (int i = 0; i < DELTAC_BUFFER_STEP; i++) {
		difference |= words[i] ^ b->copy[i];
		DELTAC_OPAQUE(difference);
	}
	b->result = difference;
	return difference != 0;
}

/* Ends the stack after that many words, and clears what the last one had beyond. */
DELTAC_GLOBAL int deltac_end_buffer(struct deltac_buffer *b, __u64 used)
{
	struct deltac_buffer *context = b;
	__u64 former;

	if (!b)
		return 0;
	former = b->used;
	b->used = used;
	if (former > used)
		bpf_loop(deltac_buffer_steps(former - used), deltac_clear_step, &context, 0);
	return 0;
}

/* Sets b->id to the stack's hash. */
DELTAC_GLOBAL int deltac_hash_buffer(struct deltac_buffer *b)
{
	struct deltac_buffer *context = b;

	if (!b)
		return 0;
	b->result = 0;
	bpf_loop(deltac_buffer_steps(b->used), deltac_hash_step, &context, 0);
	b->id = b->result >> 34 | DELTAC_FIRST_ID;
	return 0;
}

/* Is the stack the map's value in b->pointer? A zero after it tells that from a longer one. */
DELTAC_GLOBAL int deltac_buffer_equals(struct deltac_buffer *b)
{
	struct deltac_buffer *context = b;

	if (!b)
		return 0;
	bpf_loop(deltac_buffer_steps(b->used + (b->used < b->capacity)), deltac_compare_step,
		 &context, 0);
	return !b->result;
}

/* Returns the ID under which the map has the buffer's stack, or a negative errno. */
DELTAC_INLINE long deltac_intern_stack(struct deltac_buffer *b, void *map)
{
	const void *value;
	long error;
	int i;

	deltac_hash_buffer(b);
	for (i = 0; i < DELTAC_ID_PROBES; i++) {
		value = bpf_map_lookup_elem(map, &b->id);
		if (!value) {
			error = (int)bpf_map_update_elem(map, &b->id, b->words, BPF_NOEXIST);
			if (error != -DELTAC_EEXIST)
				return error == -DELTAC_E2BIG ? -DELTAC_ENOMEM : error ?: b->id;
			value = bpf_map_lookup_elem(map, &b->id);
		}
		b->pointer = value;
		if (deltac_buffer_equals(b))
			return b->id;
		b->id = (b->id + 1) % DELTAC_FIRST_ID | DELTAC_FIRST_ID;
	}
	return -DELTAC_EEXIST;
}

#endif
