/* SPDX-License-Identifier: MIT */
/*
 * Part of java.h: where HotSpot keeps what a walk needs. The VM describes its own classes in the
 * table gHotSpotVMStructs. Its file has the table's names, but the offsets are filled in when the
 * library is loaded. So the descriptor says where each one lies, and a walk reads it there.
 */
#ifndef DELTAC_JAVA_LAYOUT_H
#define DELTAC_JAVA_LAYOUT_H

#include <deltac/internal/runtimes/memo.h>

/* Each is named for its class and then its field. lib/runtimes/java/java.c has HotSpot's names. */
enum deltac_java_field {
	DELTAC_JAVA_array_length,
	DELTAC_JAVA_array_data,
	DELTAC_JAVA_heap_memory,
	DELTAC_JAVA_heap_segment_map,
	DELTAC_JAVA_heap_segment_shift,
	DELTAC_JAVA_space_low,
	DELTAC_JAVA_space_high,
	DELTAC_JAVA_block_is_used,
	DELTAC_JAVA_queue_buffer,
	DELTAC_JAVA_queue_limit,
	DELTAC_JAVA_blob_size,
	DELTAC_JAVA_blob_header_size,
	DELTAC_JAVA_blob_frame_words,
	DELTAC_JAVA_blob_frame_complete,
	DELTAC_JAVA_blob_code,
	DELTAC_JAVA_nmethod_method,
	DELTAC_JAVA_nmethod_compile_id,
	DELTAC_JAVA_nmethod_original_pc,
	DELTAC_JAVA_nmethod_pcs,
	DELTAC_JAVA_nmethod_pcs_end,
	DELTAC_JAVA_nmethod_scopes,
	DELTAC_JAVA_nmethod_metadata,
	DELTAC_JAVA_nmethod_metadata_base, /* from 23 */
	DELTAC_JAVA_nmethod_immutable,	   /* from 23 */
	DELTAC_JAVA_method_const,
	DELTAC_JAVA_const_pool,
	DELTAC_JAVA_const_flags,
	DELTAC_JAVA_const_code_size,
	DELTAC_JAVA_const_name,
	DELTAC_JAVA_pool_class,
	DELTAC_JAVA_pool_source, /* in the class before 15 */
	DELTAC_JAVA_class_name,
	DELTAC_JAVA_symbol_length,
	DELTAC_JAVA_symbol_text,
	DELTAC_JAVA_FIELDS,
};

struct DELTAC_OVERLAY deltac_java_layout {
	__u64 table;			   /* its ELF address */
	__u32 entries[DELTAC_JAVA_FIELDS]; /* where each field's offset lies in it; 0 if it has none
					    */
	__u32 block_bytes, nmethod_bytes, const_bytes, pool_bytes;
	/* ELF addresses of variables. */
	__u64 heaps, interpreter, call_stub_return;
	__u32 source_is_in_class;
};

#define DELTAC_JAVA_HEAPS 4

struct DELTAC_OVERLAY deltac_java_state {
	/* These are read once in a walk. */
	__u16 at[DELTAC_JAVA_FIELDS];
	struct deltac_java_heap {
		__u64 low, size, segment_map;
	} heaps[DELTAC_JAVA_HEAPS];
	__u64 segment_shift, interpreter, interpreter_size, call_stub_return;

	/* The CodeBlob that was found last. */
	__u64 blob, blob_bytes, code, frame_bytes;
	__u32 is_nmethod, frame_complete;

	/* The frame that is to be described. */
	__u64 method;
	__s32 bci;	   /* negative if it is not known */
	__u32 scope;	   /* in an nmethod, the offset of the next one to be read; or 0 */
	__u64 pc;	   /* whose scope has yet to be found; or 0 */
	__u64 original_pc; /* of an nmethod's frame, should it have been deoptimised */
	__u64 scopes, metadata;

	/* For the searches. */
	__u64 cursor, low, high;
	__s32 line, start, best_start;
};

DELTAC_DECLARE_RUNTIME(java)

#define DELTAC_JAVA_AT(it, field) (deltac_java_state(it)->at[DELTAC_JAVA_##field])
/* The word at a field of an object. Cast it to the field's type. */
#define DELTAC_JAVA_READ(it, object, field) deltac_word_at(it, (object) + DELTAC_JAVA_AT(it, field))
/* The same for the object in the block. */
#define DELTAC_JAVA_FIELD(it, field) deltac_block_field(it, DELTAC_JAVA_AT(it, field))

#endif
