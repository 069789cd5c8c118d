/* SPDX-License-Identifier: MIT */
/*
 * How a walk in BPF comes by a process's runtimes, with no process registered. Mostly it meets a
 * native frame in the runtime's file, whose inode's entry has the descriptor. A walk that begins in
 * generated code, or is cut short, cannot wait for that. It tries the addresses at which earlier
 * walks have found runtimes in this process, and failing that goes through the process's VMAs.
 */
#ifndef DELTAC_ATTACH_BPF_H
#define DELTAC_ATTACH_BPF_H

#include <deltac/internal/frames.h>
#include <deltac/internal/runtimes/tls.h>
#include <deltac/internal/scratch.bpf.h>

/* Searches that find nothing become rarer, down to one in this time. */
#define DELTAC_MAX_SEARCH_PAUSE_NS 2000000000ULL

/* What the memo has for a process. Under a runtime's number it has an address in its code. */
enum deltac_search_word {
	DELTAC_SEARCH_CURSOR = DELTAC_RUNTIME_NUMBERS, /* where an unfinished search goes on */
	DELTAC_SEARCH_FIRST_NS,
	DELTAC_SEARCH_DUE_NS,
	DELTAC_SEARCH_WORDS,
};

DELTAC_INLINE __u64 deltac_search_key(const struct deltac_scratch *s, __u64 word)
{
	return deltac_mix(s->process, word);
}

/* Leaves the value in s->finder.word. */
DELTAC_GLOBAL int deltac_recall_search(struct deltac_scratch *s, __u64 word)
{
	return s &&
	       (s->finder.word = deltac_memo_get(deltac_memo_of(NULL), deltac_search_key(s, word)));
}

DELTAC_GLOBAL int deltac_remember_search(struct deltac_scratch *s, __u64 word, __u64 value)
{
	if (s)
		deltac_memo_put(deltac_memo_of(NULL), deltac_search_key(s, word), value);
	return 0;
}

/* Copies the descriptor of a mapping's file, and returns 1 if its entry is still the same. */
DELTAC_GLOBAL int deltac_copy_runtime(struct deltac_iter *it,
				      const struct deltac_cached_mapping *cached)
{
	const volatile struct deltac_inode *entry;
	struct deltac_inode_key key;

	if (!it || !cached)
		return 0;
	key = cached->key;
	entry = bpf_map_lookup_elem(&deltac_inodes, &key);
	return entry &&
	       !bpf_probe_read_kernel(&it->runtime, sizeof(it->runtime),
				      (const void *)&entry->runtime) &&
	       entry->check == cached->check;
}

/* Does a TCB lie here? It points to the DTV, whose first module's block follows it closely. */
static inline long deltac_try_tcb(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const __u64 tcb = (it->block[0] & ~15ULL) + 16 * (index + 2ULL);

	if (deltac_word_at(it, tcb + 8) ||
	    deltac_word_at(it, deltac_word_at(it, tcb) + 16) - (tcb + 16) >= DELTAC_MAX_STATIC_TLS)
		return 0;
	it->thread_pointer = tcb;
	return 1;
}

/*
 * On aarch64 a program sets its first thread pointer without the kernel, which learns it at the
 * next context switch. Until then the kernel has 0 or that of the program before, and the true one
 * is found from the list of robust futexes, whose head glibc keeps in struct pthread, just below
 * the TCB.
 */
DELTAC_GLOBAL int deltac_find_thread_pointer(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (!it)
		return 0;
	deltac_read_thread_pointer(&it->thread_pointer);
	if (DELTAC_HOST(tcb_bytes) &&
	    !bpf_core_read(it->block, 8, &deltac_current_task()->robust_list) && it->block[0] &&
	    it->thread_pointer - it->block[0] >= 8 * DELTAC_PTHREAD_WORDS)
		DELTAC_LOOP(DELTAC_PTHREAD_WORDS / 2, deltac_try_tcb, &loop);
	return 0;
}

/* Adds an iterator, and returns 1, if the mapping has a runtime of these languages that is new. */
DELTAC_GLOBAL int deltac_attach_runtime(struct deltac_scratch *s,
					const struct deltac_cached_mapping *cached, __u32 languages)
{
	struct deltac_iter *it;

	if (!s || !cached || !(cached->mapping.flags & DELTAC_MAPPING_HAS_RUNTIME))
		return 0;
	it = deltac_new_iter(&s->runtimes, &s->walk, cached->mapping.bias);
	if (!it || !deltac_copy_runtime(it, cached) ||
	    !((languages & ~1U) >> (it->runtime.number & 31) & 1))
		return 0;
	it->process = s->process;
	deltac_find_thread_pointer(it);
	if (!it->runtime.root.end)
		deltac_remember_search(s, it->runtime.number, cached->mapping.start);
	s->runtimes.count++;
	return 1;
}

/* Sets the address at which a search goes on, or at which a new one begins if that is due. */
DELTAC_INLINE void deltac_resume_search(struct deltac_scratch *s)
{
	struct mm_struct___deltac *mm;
	__u64 now, pause;

	if (deltac_recall_search(s, DELTAC_SEARCH_CURSOR)) {
		s->finder.address = s->finder.word;
		return;
	}
	s->finder.address = 0;
	now = bpf_ktime_get_ns();
	deltac_recall_search(s, DELTAC_SEARCH_DUE_NS);
	if (now < s->finder.word)
		return;
	pause = deltac_recall_search(s, DELTAC_SEARCH_FIRST_NS) ? (now - s->finder.word) / 4 : 0;
	if (!pause)
		deltac_remember_search(s, DELTAC_SEARCH_FIRST_NS, now);
	deltac_remember_search(
		s, DELTAC_SEARCH_DUE_NS,
		now + (pause < DELTAC_MAX_SEARCH_PAUSE_NS ? pause : DELTAC_MAX_SEARCH_PAUSE_NS));
	mm = deltac_current_mm();
	s->finder.address = mm ? mm->start_code : 0;
}

/*
 * Sets s->finder.address to the next place to look at, and returns 1; or returns 0 at the end.
 * After the program itself, a search goes down from the stack, since libraries lie above later
 * mappings.
 */
DELTAC_GLOBAL int deltac_next_place(struct deltac_scratch *s)
{
	struct mm_struct___deltac *mm = deltac_current_mm();

	if (!s || !mm || s->finder.passes >= DELTAC_SEARCH_PASSES)
		return 0;
	for (int i = 0; i < DELTAC_RUNTIME_NUMBERS && s->finder.passes < DELTAC_RUNTIME_NUMBERS;
	     i++) {
		if (deltac_recall_search(s, s->finder.passes++)) {
			s->finder.address = s->finder.word;
			return 1;
		}
	}
	if (s->finder.passes++ == DELTAC_RUNTIME_NUMBERS)
		deltac_resume_search(s);
	else if (s->finder.address == mm->start_code)
		s->finder.address = mm->start_stack;
	else
		s->finder.address = s->finder.start - (s->finder.start != 0);
	if (!s->finder.address)
		s->finder.passes = DELTAC_SEARCH_PASSES;
	if (s->finder.passes < DELTAC_SEARCH_PASSES)
		return 1;
	deltac_remember_search(s, DELTAC_SEARCH_CURSOR, s->finder.address);
	return 0;
}

/* Looks at the VMA at s->finder.address. Returns 1, having set `found`, if its file has a
 * descriptor. */
DELTAC_INLINE int deltac_look_at_place(struct deltac_runtime_finder *finder)
{
	finder->search.has_entry = 0;
	deltac_read_mapping(&finder->search, &finder->found.mapping, finder->address);
	/* This is the start of a gap between VMAs too. */
	finder->start = finder->search.vma.start;
	if (!finder->search.has_entry || !finder->search.entry.runtime.digest)
		return 0;
	/* A VMA's first and last bytes may be only padding around its segment. */
	if (!(finder->found.mapping.flags & DELTAC_MAPPING_HAS_RUNTIME))
		deltac_read_mapping(
			&finder->search, &finder->found.mapping,
			finder->start + finder->search.entry.segments[0].offset %
						(1ULL << (finder->search.entry.page_shift & 31)));
	if (!(finder->found.mapping.flags & DELTAC_MAPPING_HAS_RUNTIME))
		return 0;
	finder->found.key = finder->search.vma.key;
	finder->found.check = finder->search.entry.check;
	deltac_confirm_mapping(&finder->search, &finder->found.mapping);
	return finder->found.mapping.flags & DELTAC_MAPPING_HAS_RUNTIME;
}

/* frames.h asks for this. The walk is the first member of its scratch space. */
DELTAC_INLINE int deltac_search_runtimes(struct deltac_walk *w)
{
	struct deltac_scratch *s = (struct deltac_scratch *)w;

	if (!deltac_next_place(s))
		return 0;
	if (deltac_look_at_place(&s->finder))
		deltac_attach_runtime(s, &s->finder.found, DELTAC_LANGUAGES);
	return 1;
}

#endif
