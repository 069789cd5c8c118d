/* SPDX-License-Identifier: MIT */
/*
 * A thread's own data: a thread-local variable of the runtime's file, and the value of a pthread
 * key. What differs between processes is read from where their dynamic loader has put it.
 */
#ifndef DELTAC_RUNTIMES_TLS_H
#define DELTAC_RUNTIMES_TLS_H

#include <deltac/internal/runtimes/memo.h>

/* No heap lies this low, and no static TLS is this large. */
#define DELTAC_MAX_STATIC_TLS (4LL << 20)

/* Of musl 1.2's struct pthread, which begins with its own address. */
#define DELTAC_MUSL_PTHREAD_BYTES 200

/*
 * Does the thread run on musl? A library need not name its C library. Where struct pthread begins
 * at the thread pointer, glibc's has its own address and a flag in the place of musl's links to
 * other threads. Those are null while a thread is new, and lead to itself while it is alone.
 */
DELTAC_INLINE int deltac_is_musl(struct deltac_iter *it)
{
	if (!DELTAC_ARCH(it->arch, tcb_bytes))
		return deltac_word_at(it, it->thread_pointer + 16) != it->thread_pointer ||
		       (__u32)deltac_word_at(it, it->thread_pointer + 24) > 1;
	return deltac_word_at(it, it->thread_pointer - DELTAC_MUSL_PTHREAD_BYTES) +
		       DELTAC_MUSL_PTHREAD_BYTES ==
	       it->thread_pointer;
}

/*
 * Leaves in it->word the address of a module's block in this thread, and returns 0 if it has none.
 * In glibc, a DTV that is older than `generation` may still have the block of a library that has
 * gone.
 */
DELTAC_GLOBAL int deltac_find_tls_block(struct deltac_iter *it, __u64 module, __u64 generation)
{
	__u64 dtv;

	if (!it)
		return 0;
	/* musl has the number of entries in entry 0, and glibc in the one before. */
	if (deltac_is_musl(it)) {
		dtv = deltac_word_at(it, it->thread_pointer + DELTAC_ARCH(it->arch, musl_dtv_at));
		return module - 1 < deltac_word_at(it, dtv) && deltac_word_at(it, dtv + 8 * module);
	}
	dtv = deltac_word_at(it, it->thread_pointer + DELTAC_ARCH(it->arch, glibc_dtv_at));
	return module - 1 < deltac_word_at(it, dtv - 16) && deltac_word_at(it, dtv) >= generation &&
	       deltac_word_at(it, dtv + 16 * module) && it->word != ~0ULL;
}

/* Leaves the variable's address in it->word. Returns 0 if this thread does not have it yet. */
DELTAC_GLOBAL int deltac_find_tls(struct deltac_iter *it, const struct deltac_tls *tls)
{
	__u64 entry = 0, base;

	if (!it || !tls || !tls->model || !it->thread_pointer)
		return 0;
	if (tls->model != DELTAC_TLS_LOCAL_EXEC &&
	    !(entry = deltac_word_at(it, it->bias + tls->got +
						 (tls->model == DELTAC_TLS_DESCRIPTOR ? 8 : 0))))
		return 0;
	if (tls->model == DELTAC_TLS_DYNAMIC) {
		base = deltac_find_tls_block(it, entry, 0) ? it->word : 0;
	} else if (tls->model == DELTAC_TLS_DESCRIPTOR && (__s64)entry >= DELTAC_MAX_STATIC_TLS) {
		/* For a module outside static TLS, it points to that one's index, an offset and a
		 * generation. */
		base = deltac_word_at(it, entry);
		base = deltac_find_tls_block(it, base, deltac_word_at(it, entry + 16)) ? it->word
										       : 0;
		base += base ? deltac_word_at(it, entry + 8) : 0;
	} else {
		base = it->thread_pointer + entry;
	}
	it->word = base + tls->offset;
	return base != 0;
}

/* glibc keeps the values of keys in blocks of 32 pairs. The first block is in struct pthread. */
#define DELTAC_KEYS_IN_BLOCK 32
#define DELTAC_KEY_BLOCK_BYTES (16ULL * DELTAC_KEYS_IN_BLOCK)
#define DELTAC_MAX_KEYS 1024
#define DELTAC_PTHREAD_WORDS 512

/* Is the array of those blocks here? It follows the first, and begins with a pointer to that. */
DELTAC_INLINE int deltac_has_key_blocks(struct deltac_iter *it, __u64 address)
{
	return deltac_word_at(it, address) == address - DELTAC_KEY_BLOCK_BYTES;
}

static inline long deltac_try_key_blocks(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	/* struct pthread lies on the side of the thread pointer where static TLS does not. */
	return deltac_has_key_blocks(it, DELTAC_ARCH(it->arch, tcb_bytes)
						 ? it->thread_pointer - 8ULL * index
						 : it->thread_pointer + 8ULL * index);
}

/*
 * Leaves in it->word what pthread_getspecific would give, and returns 0 if that is NULL. It takes
 * two levels of calls.
 */
DELTAC_GLOBAL int deltac_find_specific(struct deltac_iter *it, __u32 key)
{
	struct deltac_iter_loop loop = { it };
	__u64 blocks;

	if (!it || !it->thread_pointer || key >= DELTAC_MAX_KEYS)
		return 0;
	if (deltac_is_musl(it))
		return deltac_word_at(it,
				      it->thread_pointer + DELTAC_ARCH(it->arch, musl_keys_at)) &&
		       deltac_word_at(it, it->word + 8ULL * key);
	/* The struct's size differs between releases, so the array is searched for. */
	deltac_recall(it, DELTAC_KEY_BLOCK_BYTES);
	if (!deltac_has_key_blocks(it, it->thread_pointer + it->word))
		DELTAC_LOOP(DELTAC_PTHREAD_WORDS, deltac_try_key_blocks, &loop);
	blocks = it->word + DELTAC_KEY_BLOCK_BYTES;
	if (!deltac_has_key_blocks(it, blocks))
		return 0;
	deltac_remember(it, DELTAC_KEY_BLOCK_BYTES, blocks - it->thread_pointer);
	return deltac_word_at(it, blocks + 8ULL * (key / DELTAC_KEYS_IN_BLOCK)) &&
	       deltac_word_at(it, it->word + 16ULL * (key % DELTAC_KEYS_IN_BLOCK) + 8);
}

#endif
