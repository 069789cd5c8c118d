/* SPDX-License-Identifier: MIT */
/*
 * A runtime is an interpreter or a virtual machine whose frames a walk can give. This header has
 * their list, what a walk must know about a file that holds one, and the names of their frames.
 * format-spec/maps.md explains the records.
 */
#ifndef DELTAC_RUNTIME_H
#define DELTAC_RUNTIME_H

#include <deltac/rule.h>

/* Each entry has the suffix of its constants, the name of its folders, and its number. */
/* clang-format off */
#define DELTAC_EACH_RUNTIME(X, ...)       \
	X(PYTHON, python, 1, __VA_ARGS__) \
	X(RUBY, ruby, 2, __VA_ARGS__)     \
	X(PHP, php, 3, __VA_ARGS__)       \
	X(PERL, perl, 4, __VA_ARGS__)     \
	X(PCRE2, pcre2, 5, __VA_ARGS__)   \
	X(JAVA, java, 6, __VA_ARGS__)     \
	X(NODE, node, 7, __VA_ARGS__)     \
	/* The numbers are in the pins, so none may change. */
/* clang-format on */

#define DELTAC_RUNTIME_NUMBERS 8

/* DELTAC_PYTHON and so on are the bits of DELTAC_LANGUAGES; see deltac/trace.bpf.h. */
#define DELTAC_LANGUAGE_ITEM(NAME, name, number, ...) DELTAC_##NAME = 1 << (number),
enum deltac_language {
	DELTAC_EACH_RUNTIME(DELTAC_LANGUAGE_ITEM, 0)
};

#define DELTAC_LOOP_RANGES 4

enum deltac_tls_model {
	DELTAC_TLS_NONE,
	DELTAC_TLS_LOCAL_EXEC,	 /* `offset` is from the thread pointer */
	DELTAC_TLS_INITIAL_EXEC, /* the GOT holds an offset from the thread pointer */
	DELTAC_TLS_DESCRIPTOR,	 /* it holds a resolver, and that function's argument */
	DELTAC_TLS_DYNAMIC, /* it holds the module's index in the dynamic thread vector (DTV) */
};

/* The way to a thread-local variable. */
struct deltac_tls {
	__u64 got;    /* the ELF address of the entry */
	__s32 offset; /* of the variable, from what that entry leads to */
	__u32 model;
};

/* The ways in which a tracing library tells profilers of a thread's current span. */
enum deltac_convention {
	DELTAC_OTEL_CONTEXT,
	DELTAC_ELASTIC_CORRELATION,
	DELTAC_CONVENTIONS,
};

/* A descriptor: all that can be learnt from the file. Its addresses are the ELF file's. */
struct deltac_runtime {
	__u64 digest; /* of the rest; 0 for a file that has neither a runtime nor `spans` */
	__u16 number; /* 0 without a runtime */
	/* The loops are its builtins: code without CFI, which it has rules for, and frames in. */
	__u16 has_builtins;
	__u32 version; /* in a form of the runtime's own */
	/* The code of the function that runs a group of frames, with its cold parts. */
	struct {
		__u64 start, end;
	} loops[DELTAC_LOOP_RANGES];
	/*
	 * For a library of coroutines: a native frame in this code is a coroutine's first, and so
	 * the root. Such a file runs no frames of the runtime.
	 */
	struct {
		__u64 start, end;
	} root;
	struct deltac_tls spans[DELTAC_CONVENTIONS]; /* the pointers to a thread's span */
	__u64 own[48];				     /* a struct of the runtime's header */
};

DELTAC_INLINE int deltac_has_spans(const struct deltac_runtime *runtime)
{
	return runtime->spans[DELTAC_OTEL_CONTEXT].model ||
	       runtime->spans[DELTAC_ELASTIC_CORRELATION].model;
}

/* A name is made of these parts, of which a runtime uses those that it needs. */
enum deltac_part {
	DELTAC_FUNCTION,
	DELTAC_SCOPE, /* a class or a package */
	DELTAC_EXTRA,
	DELTAC_SOURCE,
	DELTAC_PARTS,
};

enum deltac_text_flag {
	/* The bytes in each Unicode code point. With none, the text is taken as it is. */
	DELTAC_TEXT_LATIN1 = 1,
	DELTAC_TEXT_UCS2 = 2,
	DELTAC_TEXT_UCS4 = 4,
	DELTAC_TEXT_WIDTH = 7,
	DELTAC_TEXT_IS_SET = 8,
	DELTAC_TEXT_LACKS_START = 16,
	DELTAC_TEXT_LACKS_END = 32,
};

/* In any name's `detail`: a JIT has inlined the function into the next. */
#define DELTAC_IS_INLINED 0x80000000U

#define DELTAC_MAX_TEXT 192
#define DELTAC_MAX_SOURCE 368
#define DELTAC_NAME_WORDS ((3 * DELTAC_MAX_TEXT + DELTAC_MAX_SOURCE) / 8)

/* A frame's texts as its runtime holds them. User space puts them together. */
struct deltac_name {
	__u64 key;     /* deltac_name_key */
	__u16 runtime; /* its number */
	__u16 words;   /* of `data` that are in use; no others are stored or sent */
	__u32 detail;  /* for the runtime, such as the kind of frame */
	struct {
		__u16 size;
		__u8 first_word; /* in `data`; the last word is padded with zeros */
		__u8 flags;	 /* enum deltac_text_flag */
	} parts[DELTAC_PARTS];
	__u64 data[DELTAC_NAME_WORDS];
};

#define DELTAC_NAME_HEAD_WORDS 4

#define DELTAC_NAME_RING_WORDS (1U << 20)
#define DELTAC_NAME_SLOTS (1U << 18)
#define DELTAC_NAME_PROBES 32

/* The one value of the map deltac_names: a ring of names, and a hash table that leads into it. */
struct deltac_name_ring {
	__u64 written; /* words, ever */
	/* The high half of a name's key, and below it the low half of `written` before that name.
	 */
	__u64 slots[DELTAC_NAME_SLOTS];
	/* A name that begins near the ring's end runs on past it. */
	__u64 words[DELTAC_NAME_RING_WORDS + sizeof(struct deltac_name) / 8];
};

/* A bijection in each argument, so two lists that differ in one word never have the same hash. */
DELTAC_INLINE __u64 deltac_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* For a first word that is no hash, such as a pointer: deltac_mix would see only their xor. */
DELTAC_INLINE __u64 deltac_hash_pair(__u64 first, __u64 second)
{
	return deltac_mix(deltac_mix(1, first), second);
}

/*
 * A key depends on the name's contents alone. So it means the same in every process and at any
 * time, whatever has become of the object that had the name, and it shows up a torn copy.
 */
DELTAC_INLINE __u64 deltac_name_key(const struct deltac_name *name)
{
	const __u64 *words = (const __u64 *)name;
	__u64 hash = 1;

	for (unsigned long i = 1;
	     i < sizeof(*name) / 8 && i < DELTAC_NAME_HEAD_WORDS + (unsigned long)name->words; i++)
		hash = deltac_mix(hash, words[i]);
	return hash | 1ULL << 63;
}

#endif
