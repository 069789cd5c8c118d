/* SPDX-License-Identifier: MIT */
/* Part of ruby.h: where CRuby keeps what a walk needs, and what a walk keeps about it. */
#ifndef DELTAC_RUBY_LAYOUT_H
#define DELTAC_RUBY_LAYOUT_H

#include <deltac/internal/runtimes/tls.h>

/* The form of runtime.version. */
#define DELTAC_RUBY_VERSION(major, minor, teeny) ((major) << 16 | (minor) << 8 | (teeny))
#define DELTAC_RUBY_SINCE(it, major, minor) \
	((it)->runtime.version >= DELTAC_RUBY_VERSION(major, minor, 0))

/* What all versions share. scripts/ruby-offsets checks these against the headers of each. */
#define DELTAC_RUBY_TYPE_MASK 0x1f /* of an object's flags, which are its first word */
#define DELTAC_RUBY_CLASS 0x02
#define DELTAC_RUBY_MODULE 0x03
#define DELTAC_RUBY_STRING 0x05
#define DELTAC_RUBY_ARRAY 0x07
#define DELTAC_RUBY_IMEMO_MASK 0xf01f /* the type of an internal object */
#define DELTAC_RUBY_SVAR 0x201a
#define DELTAC_RUBY_METHOD_ENTRY 0x601a
#define DELTAC_RUBY_ISEQ 0x701a
#define DELTAC_RUBY_OBJECT_BYTES 40 /* of the smallest slot in the heap */
#define DELTAC_RUBY_LENGTH_AT 16    /* in a string or an array */
#define DELTAC_RUBY_STRING_APART 0x2000
#define DELTAC_RUBY_STRING_POINTER_AT 24
#define DELTAC_RUBY_ARRAY_EMBEDDED 0x2000
#define DELTAC_RUBY_ARRAY_LENGTH_SHIFT 15
#define DELTAC_RUBY_ARRAY_POINTER_AT 32
#define DELTAC_RUBY_ID_SHIFT 4
#define DELTAC_RUBY_SHAPE_SHIFT 32

/* Bits of the flags in a frame's environment. */
#define DELTAC_RUBY_MAGIC_MASK 0x7fff0001
#define DELTAC_RUBY_METHOD_FRAME 0x11110001
#define DELTAC_RUBY_BLOCK_FRAME 0x22220001
#define DELTAC_RUBY_CLASS_FRAME 0x33330001
#define DELTAC_RUBY_TOP_FRAME 0x44440001
#define DELTAC_RUBY_CFUNC_FRAME 0x55550001
#define DELTAC_RUBY_EVAL_FRAME 0x77770001
#define DELTAC_RUBY_RESCUE_FRAME 0x78880001
#define DELTAC_RUBY_DUMMY_FRAME 0x79990001
#define DELTAC_RUBY_FINISH 0x20 /* vm_exec returns when it has run this frame */
#define DELTAC_RUBY_LOCAL 0x02	/* the environment is nested in no other */

enum deltac_ruby_iseq_type {
	DELTAC_RUBY_METHOD_ISEQ = 1,
	DELTAC_RUBY_RESCUE_ISEQ = 4,
	DELTAC_RUBY_ENSURE_ISEQ,
	DELTAC_RUBY_EVAL_ISEQ,
};

/* Offsets, unless they say otherwise. Those that a version has no use for are 0. */
struct deltac_ruby_offsets {
	__u16 context_stack, context_stack_words, context_frame, context_tag, context_thread;
	__u16 context_native_top, context_native_bytes;
	__u16 thread_context, thread_vm;
	__u16 frame_bytes, frame_pc, frame_iseq, frame_ep, frame_jit_return;
	__u16 iseq_body;
	__u16 body_type, body_size, body_code, body_path, body_label, body_parent, body_local;
	__u16 body_lines, body_line_count, body_line_index, line_bytes;
	__u16 body_attributes, c_trace_mask;
	__u16 svar_method, method_definition, method_owner, definition_id;
	__u16 string_embedded;
	__u16 string_length_mask; /* of the flags from bit 14, if those hold the length */
	__u16 array_length_mask;
	__u16 last_operator_id, attached_id; /* values */
	__u16 singleton_mask, class_path, class_attached;
	__u16 class_extension, class_variables;
	__u16 table_end, table_entries;
	__u16 shape_bytes, shape_name, shape_next_index, shape_parent;
};

struct deltac_ruby_layout {
	struct deltac_ruby_offsets at;
	/* These two depend on the build. */
	__u16 tag_previous, vm_shapes;
	/* ruby_current_ec is one of so many words from there. */
	struct deltac_tls tls;
	__u64 tls_words;
	__u64 symbols; /* the ELF address of ruby_global_symbols.ids */
	__u64 code_start, code_end;
} DELTAC_OVERLAY;

/* What Ruby's backtrace makes of a control frame. */
enum deltac_ruby_kind {
	DELTAC_RUBY_HIDDEN,
	DELTAC_RUBY_PLAIN,
	/* These two have their caller's file and line. */
	DELTAC_RUBY_C_FUNCTION,
	DELTAC_RUBY_BUILTIN, /* written in Ruby */
};

struct deltac_ruby_frame {
	__u64 pc, iseq, ep;
	__u32 magic;
	__u16 kind;
	__u16 is_entry; /* a call of vm_exec began with it */
};

struct deltac_ruby_state {
	__u64 context;	      /* the rb_execution_context_t of the thread's current fiber */
	__u64 innermost, end; /* of its control frames */
	__u64 native_top, native_bytes;
	__u64 outermost_entry; /* the address of that frame, or 0 */
	struct deltac_ruby_frame read, shown;
	__u64 source_pc, source_iseq; /* of the frame that gives the shown one its file and line */
	/* The next plain frame, and the last builtin before that one. */
	__u64 caller, last_builtin;
	__u64 method, owner; /* the method entry of the frame that is shown, and its class */
	__u64 cursor, key, found, variables; /* for the bodies of loops */
	__u64 size;			     /* of the string that was found last */
	__u64 shapes;
	__u32 class_path_id;
	__u32 follows_rescue;
	__u32 has_yjit_frame;
	__u32 has_sought_yjit; /* in this walk, which may meet many frames of another JIT */
} DELTAC_OVERLAY;

DELTAC_DECLARE_RUNTIME(ruby)

#define DELTAC_RUBY_AT(it, name) (deltac_ruby_layout(it)->at.name)
/* A field of the struct that is in it->block. */
#define DELTAC_RUBY_FIELD(it, name) deltac_block_field(it, DELTAC_RUBY_AT(it, name))

/* Bits of a name's detail. */
#define DELTAC_RUBY_IS_SINGLETON 1
#define DELTAC_RUBY_IS_LABEL 2 /* the function is an iseq's label, such as "block in each" */

#endif
