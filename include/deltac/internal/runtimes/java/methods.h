/* SPDX-License-Identifier: MIT */
/* Part of java.h: a Method's names and lines, and the methods that an nmethod has inlined. */
#ifndef DELTAC_JAVA_METHODS_H
#define DELTAC_JAVA_METHODS_H

#include <deltac/internal/runtimes/java/layout.h>
#include <deltac/internal/runtimes/text.h>

#define DELTAC_JAVA_HAS_LINES 1 /* in a ConstMethod's flags */
#define DELTAC_JAVA_MAX_LINES 65536
#define DELTAC_JAVA_LONG_PAIR 0xff
/* A PcDesc begins with two ints: the offset of a pc in the code, and that of its scope. */
#define DELTAC_JAVA_PC_DESC_BYTES 16

/*
 * Leaves in it->word the number at `cursor`, and moves that on. In this code, UNSIGNED5, a byte
 * from 192 is followed by another, which weighs 64 times as much. From JDK 20 each byte is one
 * more.
 */
DELTAC_GLOBAL int deltac_java_read_number(struct deltac_iter *it)
{
	__u64 bytes, sum = 0;

	if (!it)
		return 0;
	bytes = deltac_word_at(it, deltac_java_state(it)->cursor);
	for (int i = 0; i < 5; i++, bytes >>= 8) {
		sum += ((bytes & 0xff) - (it->runtime.version >= 20)) << 6 * i;
		deltac_java_state(it)->cursor++;
		if ((bytes & 0xff) < 192)
			break;
	}
	it->word = (__u32)sum;
	return 0;
}

DELTAC_INLINE __s32 deltac_java_read_signed(struct deltac_iter *it)
{
	deltac_java_read_number(it);
	return (__s32)(it->word >> 1 ^ -(it->word & 1));
}

/* A table of lines has pairs of changes to the bci and the line, in no order, and ends in a 0. */
static inline long deltac_java_take_pair(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_java_state *vm = deltac_java_state(it);
	const __u8 byte = deltac_word_at(it, vm->cursor++);

	(void)index;
	if (!byte)
		return 1;
	vm->start =
		(__s32)((__u32)vm->start +
			(byte == DELTAC_JAVA_LONG_PAIR ? deltac_java_read_signed(it) : byte >> 3));
	vm->line =
		(__s32)((__u32)vm->line +
			(byte == DELTAC_JAVA_LONG_PAIR ? deltac_java_read_signed(it) : byte & 7));
	if (vm->start <= vm->bci && vm->start >= vm->best_start) {
		vm->best_start = vm->start;
		it->line = vm->line;
	}
	return vm->start == vm->bci;
}

/* For the ConstMethod in the block, which lies at this address. Its name must have been copied. */
DELTAC_GLOBAL int deltac_java_find_line(struct deltac_iter *it, __u64 address)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_java_state *vm;

	if (!it || deltac_java_state(it)->bci < 0 ||
	    !(DELTAC_JAVA_FIELD(it, const_flags) & DELTAC_JAVA_HAS_LINES))
		return 0;
	vm = deltac_java_state(it);
	vm->cursor = address + deltac_java_layout(it)->const_bytes +
		     (__u16)DELTAC_JAVA_FIELD(it, const_code_size);
	vm->start = vm->line = vm->best_start = 0;
	DELTAC_LOOP(DELTAC_JAVA_MAX_LINES, deltac_java_take_pair, &loop);
	return 0;
}

DELTAC_GLOBAL int deltac_java_add_symbol(struct deltac_iter *it, __u32 part, __u64 symbol)
{
	return it &&
	       !deltac_note_unread(it, symbol,
				   !(__u16)DELTAC_JAVA_READ(it, symbol, symbol_length)) &&
	       deltac_add_text(it, part, symbol + DELTAC_JAVA_AT(it, symbol_text), (__u16)it->word,
			       0);
}

DELTAC_INLINE __u64 deltac_java_pool_entry(struct deltac_iter *it, __u64 pool, __u16 index)
{
	return index ? deltac_word_at(it, pool + deltac_java_layout(it)->pool_bytes + 8ULL * index)
		     : 0;
}

/* Reads a Method's ConstMethod into the block, and leaves its address in `low`. Returns 0 if it has
 * none. */
DELTAC_GLOBAL int deltac_java_read_method(struct deltac_iter *it, __u64 method)
{
	return it && (deltac_java_state(it)->low = DELTAC_JAVA_READ(it, method, method_const)) &&
	       !deltac_fetch_block(it, deltac_java_layout(it)->const_bytes, it->word);
}

/* Of the state's method and bci. Returns 0 if that is no method. */
DELTAC_GLOBAL int deltac_java_describe(struct deltac_iter *it, __u32 is_inlined)
{
	struct deltac_java_state *vm;
	__u64 pool, class;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	if (deltac_recall_frame(it, vm->method, (__u64)(__u32)vm->bci << 1 | is_inlined))
		return 1;
	it->name.detail = is_inlined ? DELTAC_IS_INLINED : 0;
	if (!deltac_java_read_method(it, vm->method))
		return 0;
	pool = DELTAC_JAVA_FIELD(it, const_pool);
	class = DELTAC_JAVA_READ(it, pool, pool_class);
	if (!deltac_java_add_symbol(
		    it, DELTAC_FUNCTION,
		    deltac_java_pool_entry(it, pool, DELTAC_JAVA_FIELD(it, const_name))) ||
	    !deltac_java_add_symbol(it, DELTAC_SCOPE, DELTAC_JAVA_READ(it, class, class_name)))
		return 0;
	DELTAC_JAVA_READ(it, deltac_java_layout(it)->source_is_in_class ? class : pool,
			 pool_source);
	deltac_java_add_symbol(it, DELTAC_SOURCE, deltac_java_pool_entry(it, pool, it->word));
	deltac_java_find_line(it, vm->low);
	return 1;
}

/* One step of a binary search for the first PcDesc whose offset is at least `cursor`. */
static inline long deltac_java_bisect(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_java_state *vm = deltac_java_state(it);
	const __u64 middle = vm->low + (vm->high - vm->low) / (2ULL * DELTAC_JAVA_PC_DESC_BYTES) *
					       DELTAC_JAVA_PC_DESC_BYTES;

	(void)index;
	if (vm->low >= vm->high)
		return 1;
	if ((__s32)deltac_word_at(it, middle) < (__s64)vm->cursor)
		vm->low = middle + DELTAC_JAVA_PC_DESC_BYTES;
	else
		vm->high = middle;
	return 0;
}

/* Sets `scope` by the first PcDesc of the nmethod from a pc on. Returns 1 if that is the pc's own.
 */
DELTAC_GLOBAL int deltac_java_find_scope(struct deltac_iter *it, __u64 pc)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_java_state *vm;
	__u64 end;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	/* From 23 they lie outside the code cache. */
	vm->low = it->runtime.version >= 23 ? DELTAC_JAVA_READ(it, vm->blob, nmethod_immutable)
					    : vm->blob;
	vm->scopes = DELTAC_JAVA_READ(it, vm->blob, nmethod_scopes);
	if (it->runtime.version >= 23)
		vm->scopes = vm->low + (__u32)vm->scopes;
	vm->high = end = vm->low + (__u32)DELTAC_JAVA_READ(it, vm->blob, nmethod_pcs_end);
	vm->low += (__u32)DELTAC_JAVA_READ(it, vm->blob, nmethod_pcs);
	vm->cursor = pc - vm->code;
	DELTAC_LOOP(32, deltac_java_bisect, &loop);
	vm->scope = vm->low < end ? deltac_word_at(it, vm->low) >> 32 : 0;
	return vm->scope && (__u32)it->word == vm->cursor;
}

DELTAC_INLINE void deltac_java_find_metadata(struct deltac_iter *it)
{
	struct deltac_java_state *vm = deltac_java_state(it);

	vm->metadata = (__u32)DELTAC_JAVA_READ(it, vm->blob, nmethod_metadata);
	if (it->runtime.version >= 25)
		vm->metadata += DELTAC_JAVA_READ(it, vm->blob, nmethod_metadata_base);
	else if (it->runtime.version >= 23)
		vm->metadata = vm->blob + (__u16)vm->metadata +
			       (__u32)DELTAC_JAVA_READ(it, vm->blob, nmethod_metadata_base);
	else
		vm->metadata += vm->blob;
}

/* Sets the method and bci of the nmethod's next scope. Each has the offset of its caller's. */
DELTAC_GLOBAL int deltac_java_read_scope(struct deltac_iter *it)
{
	struct deltac_java_state *vm;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	if (vm->pc) {
		if (!deltac_java_find_scope(it, vm->pc) && vm->original_pc &&
		    !deltac_java_find_scope(it, vm->original_pc))
			vm->scope = 0;
		deltac_java_find_metadata(it);
		vm->pc = 0;
	}
	if (!vm->scope)
		return 0;
	vm->cursor = vm->scopes + vm->scope;
	deltac_java_read_number(it);
	/* A caller's is written first. */
	vm->scope = it->word < vm->scope ? it->word : 0;
	deltac_java_read_number(it);
	vm->method = deltac_word_at(it, vm->metadata + 8 * (it->word - 1));
	deltac_java_read_number(it);
	/* That of a method's entry is -1, which counts as its first bytecode. */
	vm->bci = (__s32)(it->word - (it->word != 0));
	return 0;
}

#endif
