/* SPDX-License-Identifier: MIT */
/* Part of java.h: from an address to the CodeBlob that holds it. */
#ifndef DELTAC_JAVA_CODE_CACHE_H
#define DELTAC_JAVA_CODE_CACHE_H

#include <deltac/internal/runtimes/java/layout.h>

#define DELTAC_JAVA_FREE_SEGMENT 0xff
#define DELTAC_JAVA_MAX_HOPS 4096
#define DELTAC_JAVA_MAX_FRAME_WORDS (1 << 17)

static inline long deltac_java_read_offset(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_java_layout *layout = deltac_java_layout(it);
	__u64 field = index;

	DELTAC_OPAQUE(field);
	if (field < DELTAC_JAVA_FIELDS && layout->entries[field])
		deltac_java_state(it)->at[field] =
			deltac_word_at(it, it->bias + layout->table + layout->entries[field]);
	return 0;
}

static inline long deltac_java_read_heap(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_java_state *vm = deltac_java_state(it);
	struct deltac_java_heap *heap;
	__u64 address = index;

	DELTAC_OPAQUE(address);
	heap = &vm->heaps[address % DELTAC_JAVA_HEAPS];
	address = deltac_word_at(it, vm->cursor + 8 * address);
	heap->low = DELTAC_JAVA_READ(it, address + DELTAC_JAVA_AT(it, heap_memory), space_low);
	heap->size = DELTAC_JAVA_READ(it, address + DELTAC_JAVA_AT(it, heap_memory), space_high) -
		     heap->low;
	heap->segment_map =
		DELTAC_JAVA_READ(it, address + DELTAC_JAVA_AT(it, heap_segment_map), space_low);
	vm->segment_shift = DELTAC_JAVA_READ(it, address, heap_segment_shift) & 31;
	return 0;
}

/* Returns 0 if the VM has not started. */
DELTAC_GLOBAL int deltac_java_read_vm(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_java_state *vm;
	__u32 count;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	if (vm->interpreter || !deltac_word_at(it, it->bias + deltac_java_layout(it)->interpreter))
		return vm->interpreter != 0;
	vm->cursor = it->word;
	DELTAC_LOOP(DELTAC_JAVA_FIELDS, deltac_java_read_offset, &loop);
	vm->interpreter = DELTAC_JAVA_READ(it, vm->cursor, queue_buffer);
	vm->interpreter_size = (__u32)DELTAC_JAVA_READ(it, vm->cursor, queue_limit);
	vm->call_stub_return =
		deltac_word_at(it, it->bias + deltac_java_layout(it)->call_stub_return);
	vm->cursor = deltac_word_at(it, it->bias + deltac_java_layout(it)->heaps);
	count = DELTAC_JAVA_READ(it, vm->cursor, array_length);
	vm->cursor = DELTAC_JAVA_READ(it, vm->cursor, array_data);
	DELTAC_LOOP(count <= DELTAC_JAVA_HEAPS ? count : 0, deltac_java_read_heap, &loop);
	return vm->interpreter != 0;
}

DELTAC_INLINE int deltac_java_is_interpreter(struct deltac_iter *it, __u64 address)
{
	return address - deltac_java_state(it)->interpreter <
	       deltac_java_state(it)->interpreter_size;
}

/* The index of the code heap that holds an address, or -1. */
DELTAC_GLOBAL int deltac_java_heap_of(struct deltac_iter *it, __u64 address)
{
	int i;

	for (i = 0; it && i < DELTAC_JAVA_HEAPS; i++)
		if (address - deltac_java_state(it)->heaps[i].low <
		    deltac_java_state(it)->heaps[i].size)
			return i;
	return -1;
}

/* A segment's byte in the map is how far back one lies that is nearer to its block's start. */
static inline long deltac_java_hop(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_java_state *vm = deltac_java_state(it);

	(void)index;
	it->word = DELTAC_JAVA_FREE_SEGMENT;
	if (deltac_fetch(it, &it->word, 1, vm->cursor))
		it->word = DELTAC_JAVA_FREE_SEGMENT;
	vm->cursor -= it->word;
	return !it->word || it->word == DELTAC_JAVA_FREE_SEGMENT;
}

/* Takes what a walk needs of the blob that is in the block. Returns 0 if it lacks the address. */
DELTAC_INLINE int deltac_java_take_blob(struct deltac_iter *it, __u64 address)
{
	struct deltac_java_state *vm = deltac_java_state(it);
	const __u32 words = DELTAC_JAVA_FIELD(it, blob_frame_words);

	vm->is_nmethod = (__u16)DELTAC_JAVA_FIELD(it, blob_header_size) ==
			 deltac_java_layout(it)->nmethod_bytes;
	vm->frame_bytes = words < DELTAC_JAVA_MAX_FRAME_WORDS ? 8ULL * words : 0;
	vm->frame_complete = (__u16)DELTAC_JAVA_FIELD(it, blob_frame_complete);
	vm->code = DELTAC_JAVA_FIELD(it, blob_code);
	if (it->runtime.version >= 23)
		vm->code = vm->blob + (__u32)vm->code;
	vm->blob_bytes = (__u32)DELTAC_JAVA_FIELD(it, blob_size);
	return address >= vm->code && address - vm->blob < vm->blob_bytes;
}

/* Returns 0 if the address is in no blob's code. */
DELTAC_GLOBAL int deltac_java_find_blob(struct deltac_iter *it, __u64 address)
{
	struct deltac_iter_loop loop = { it };
	const struct deltac_java_heap *heap;
	struct deltac_java_state *vm;
	__u64 index = deltac_java_heap_of(it, address);

	DELTAC_OPAQUE(index);
	if (!it || index >= DELTAC_JAVA_HEAPS)
		return 0;
	vm = deltac_java_state(it);
	heap = &vm->heaps[index];
	vm->cursor = heap->segment_map + ((address - heap->low) >> (vm->segment_shift & 31));
	DELTAC_LOOP(DELTAC_JAVA_MAX_HOPS, deltac_java_hop, &loop);
	vm->blob = heap->low + ((vm->cursor - heap->segment_map) << (vm->segment_shift & 31));
	if (it->word || !(__u8)DELTAC_JAVA_READ(it, vm->blob, block_is_used))
		return 0;
	vm->blob += deltac_java_layout(it)->block_bytes;
	return !deltac_fetch_block(it, sizeof(it->block) / 2, vm->blob) &&
	       deltac_java_take_blob(it, address);
}

#endif
