/* SPDX-License-Identifier: MIT */
/*
 * The current thread's span, from the thread-local pointer that a tracing library exports. Such a
 * library, a "tracer" here, is seldom on the stack, so the process's VMAs are searched for it. That
 * is done only once one has been entered in deltac_inodes, and again whenever another has, or the
 * process has mapped code. The memo keeps the addresses that were found.
 */
#ifndef DELTAC_SPAN_BPF_H
#define DELTAC_SPAN_BPF_H

#include <deltac/internal/attach.bpf.h>

#define DELTAC_MAX_TRACERS 3
#define DELTAC_TRACER_PASSES 512
/* A JIT maps code all the time. Searches take at most one part in this many of the time. */
#define DELTAC_TRACER_PAUSE_FACTOR 200

/* What the memo has for a process. */
enum deltac_tracer_word {
	DELTAC_TRACER_STATE = DELTAC_SEARCH_WORDS, /* a hash of what made the last search due */
	DELTAC_TRACER_DUE_NS,			   /* no search begins sooner */
	DELTAC_TRACER_CURSOR, /* the address at which an unfinished search goes on */
	DELTAC_TRACER_FOUND,  /* how many that search has found */
	DELTAC_TRACER_COUNT,  /* of the addresses, plus 1; until a search ends, some are the last
				 one's */
	DELTAC_TRACER_ADDRESSES,
};

/* OpenTelemetry's record, of OTEP 4947. Attributes follow it. */
struct DELTAC_OVERLAY deltac_otel_context {
	__u8 ids[24];
	__u8 is_valid;
};

/* That of Elastic's APM agents. */
struct DELTAC_OVERLAY deltac_elastic_correlation {
	__u8 minor_version[2];
	__u8 is_valid, has_trace, flags;
	__u8 ids[32];
};

/* Fills s->span by one convention, and returns 1, if that has one. A writer clears is_valid first.
 */
DELTAC_GLOBAL int deltac_read_span(struct deltac_scratch *s, int is_elastic)
{
	const struct deltac_elastic_correlation *elastic;
	const struct deltac_otel_context *otel;
	const deltac_any_word *words;
	struct deltac_iter *it;

	if (!s)
		return 0;
	it = s->runtimes.iters;
	otel = (const void *)it->block;
	/* This aligns its IDs. */
	elastic = (const void *)((const char *)it->block + 3);
	if (!deltac_find_tls(it, is_elastic ? &it->runtime.spans[DELTAC_ELASTIC_CORRELATION]
					    : &it->runtime.spans[DELTAC_OTEL_CONTEXT]) ||
	    !deltac_word_at(it, it->word))
		return 0;
	if (is_elastic ? deltac_fetch(it, (void *)elastic, sizeof(*elastic), it->word) ||
				 elastic->is_valid != 1 || elastic->has_trace != 1
		       : deltac_fetch(it, (void *)otel, sizeof(*otel), it->word) ||
				 otel->is_valid != 1)
		return 0;
	words = (const void *)(is_elastic ? elastic->ids : otel->ids);
	for (int i = 0; i < 4; i++)
		((deltac_any_word *)&s->span)[i] = i < 3 || is_elastic ? words[i] : 0;
	return words[0] || words[1];
}

struct deltac_span_loop {
	struct deltac_scratch *scratch;
};

/* Returns 1 if s->finder.address is in a tracer, whose descriptor the first iterator then has. */
DELTAC_INLINE int deltac_is_in_tracer(struct deltac_scratch *s)
{
	return deltac_look_at_place(&s->finder) &&
	       deltac_copy_runtime(s->runtimes.iters, &s->finder.found) &&
	       deltac_has_spans(&s->runtimes.iters->runtime);
}

/* Looks at one VMA, and moves down to the next. */
static long deltac_search_tracer(__u32 pass, const struct deltac_span_loop *loop)
{
	struct deltac_scratch *s = loop->scratch;

	if (deltac_is_in_tracer(s))
		deltac_remember_search(s, DELTAC_TRACER_ADDRESSES + s->tracers.count++,
				       s->finder.found.mapping.start);
	s->finder.address =
		s->finder.start && s->tracers.count < DELTAC_MAX_TRACERS ? s->finder.start - 1 : 0;
	return !s->finder.address;
}

static long deltac_ask_tracer(__u32 index, const struct deltac_span_loop *loop)
{
	struct deltac_scratch *s = loop->scratch;

	deltac_recall_search(s, DELTAC_TRACER_ADDRESSES + index);
	s->finder.address = s->finder.word;
	if (!deltac_is_in_tracer(s)) {
		deltac_remember_search(s, DELTAC_TRACER_STATE, 0);
		return 0;
	}
	s->runtimes.iters->bias = s->finder.found.mapping.bias;
	/* Elastic's tells more. */
	s->tracers.has_span = deltac_read_span(s, 1) || deltac_read_span(s, 0);
	return s->tracers.has_span != 0;
}

/*
 * Returns -1 if no tracer is loaded, and 0 if the process needs no search now. Else it returns 1,
 * having set the address and the count with which a search begins or goes on.
 */
DELTAC_GLOBAL int deltac_plan_tracer_search(struct deltac_scratch *s)
{
	const struct deltac_inode_key key = { .inode = DELTAC_SPANS_MAGIC };
	const struct deltac_inode *entry = bpf_map_lookup_elem(&deltac_inodes, &key);
	struct mm_struct___deltac *mm = deltac_current_mm();

	if (!s || !entry || !mm)
		return -1;
	s->process = deltac_process_key();
	s->finder.address = mm->start_stack;
	s->tracers.state = deltac_hash_pair(entry->file, mm->exec_vm);
	s->tracers.began_ns = bpf_ktime_get_ns();
	s->tracers.count = 0;
	if (deltac_recall_search(s, DELTAC_TRACER_CURSOR)) {
		s->finder.address = s->finder.word;
		deltac_recall_search(s, DELTAC_TRACER_FOUND);
		s->tracers.count = s->finder.word;
		return 1;
	}
	if (deltac_recall_search(s, DELTAC_TRACER_COUNT) &&
	    ((deltac_recall_search(s, DELTAC_TRACER_STATE) && s->finder.word == s->tracers.state) ||
	     (deltac_recall_search(s, DELTAC_TRACER_DUE_NS) &&
	      s->tracers.began_ns < s->finder.word)))
		return 0;
	deltac_remember_search(s, DELTAC_TRACER_STATE, s->tracers.state);
	return 1;
}

/* Notes how far a search has come. */
DELTAC_INLINE void deltac_pause_tracer_search(struct deltac_scratch *s)
{
	deltac_remember_search(s, DELTAC_TRACER_CURSOR, s->finder.address);
	deltac_remember_search(s, DELTAC_TRACER_FOUND, s->finder.address ? s->tracers.count : 0);
	deltac_remember_search(s, DELTAC_TRACER_DUE_NS,
			       s->tracers.began_ns +
				       DELTAC_TRACER_PAUSE_FACTOR *
					       (bpf_ktime_get_ns() - s->tracers.began_ns));
	deltac_recall_search(s, DELTAC_TRACER_COUNT);
	if (!s->finder.address || s->tracers.count >= s->finder.word)
		deltac_remember_search(s, DELTAC_TRACER_COUNT, s->tracers.count + 1);
}

/* Returns 1 if it has filled s->span. It overwrites what a walk has left of its runtimes. */
DELTAC_INLINE int deltac_find_span(struct deltac_scratch *s)
{
	struct deltac_span_loop loop = { s };
	const int plan = deltac_plan_tracer_search(s);

	if (plan < 0)
		return 0;
	if (plan) {
		bpf_loop(DELTAC_TRACER_PASSES, deltac_search_tracer, &loop, 0);
		deltac_pause_tracer_search(s);
	}
	deltac_recall_search(s, DELTAC_TRACER_COUNT);
	if (s->finder.word <= 1)
		return 0;
	s->tracers.count = s->finder.word - 1;
	s->tracers.has_span = 0;
	s->runtimes.iters->arch = deltac_host_arch();
	deltac_find_thread_pointer(s->runtimes.iters);
	DELTAC_LOOP(s->tracers.count, deltac_ask_tracer, &loop);
	return s->tracers.has_span != 0;
}

#endif
