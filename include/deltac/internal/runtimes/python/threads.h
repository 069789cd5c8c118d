/* SPDX-License-Identifier: MIT */
/*
 * Part of python.h: finding a thread's PyThreadStates, of which it has one in each interpreter
 * that it has entered. CPython's own pointer leads to only one of them, and a stripped file does
 * not say where that pointer is.
 *
 * Each interpreter lists its states, newest first and with falling serial numbers. A search leaves
 * in the memo the state of every thread that it passes. For its own thread it adds a "floor": no
 * other state with a number up to that is this thread's. So later walks read one state, and those
 * that have been made since.
 */
#ifndef DELTAC_PYTHON_THREADS_H
#define DELTAC_PYTHON_THREADS_H

#include <deltac/internal/runtimes/memo.h>
#include <deltac/internal/runtimes/python/layout.h>

#define DELTAC_PYTHON_MAX_THREADS (1U << 17)
/* A pthread_t is the thread pointer on x86-64, and lies less than a page below it on aarch64. */
#define DELTAC_PYTHON_THREAD_BYTES 4096
/* A thread whose state another's search has found looks at only so many new ones. */
#define DELTAC_PYTHON_NEWEST 4
#define DELTAC_PYTHON_NO_FLOOR (~0ULL)

enum deltac_python_thread_flag {
	DELTAC_PYTHON_IS_STATE = 1,
	DELTAC_PYTHON_HAS_FRAMES = 2,
	DELTAC_PYTHON_IS_OWN = 4,
	DELTAC_PYTHON_MAY_CHANGE_THREAD = 8,
};

DELTAC_INLINE struct deltac_python_search *deltac_python_search(struct deltac_iter *it)
{
	return &deltac_python_state(it)->search;
}

/* A new interpreter may have the address of a freed one. */
DELTAC_INLINE __u64 deltac_python_state_key(struct deltac_iter *it, __u64 thread)
{
	const struct deltac_python_search *s = deltac_python_search(it);

	return deltac_mix(deltac_hash_pair(s->interpreter, s->interpreter_serial),
			  thread / DELTAC_PYTHON_THREAD_BYTES);
}

/* A floor is of no use once the memo has lost the state that goes with it. */
DELTAC_INLINE __u64 deltac_python_floor_key(struct deltac_iter *it)
{
	return deltac_mix(deltac_python_state_key(it, it->thread_pointer),
			  deltac_python_search(it)->known);
}

/* The main thread's stack lies above all others, and each of those below its thread pointer. */
DELTAC_INLINE int deltac_python_is_on_stack(const struct deltac_iter *it, __u64 address)
{
	return address >= it->first_sp &&
	       (address < it->thread_pointer || it->thread_pointer < it->first_sp);
}

/* Reads a state into the block. Returns enum deltac_python_thread_flag. */
DELTAC_GLOBAL int deltac_python_read_thread(struct deltac_iter *it, __u64 state)
{
	const struct deltac_python_layout *offsets;
	struct deltac_python_search *s;
	int has_frames;
	__u64 id;

	if (!it)
		return 0;
	offsets = deltac_python_layout(it);
	s = deltac_python_search(it);
	/* In every version the ID comes after the other fields. */
	if (deltac_fetch_block(it, offsets->thread_id + 8UL, state) ||
	    deltac_block_field(it, DELTAC_PYTHON_THREAD_INTERPRETER_AT) != s->interpreter)
		return 0;
	s->cframe = offsets->thread_cframe ? deltac_block_field(it, offsets->thread_cframe) : 0;
	if (offsets->thread_frame) {
		s->frame = deltac_block_field(it, offsets->thread_frame);
		has_frames = s->frame &&
			     (!offsets->thread_base_frame ||
			      s->frame != deltac_block_field(it, offsets->thread_base_frame));
	} else {
		s->frame = deltac_word_at(it, s->cframe + offsets->cframe_frame);
		has_frames = deltac_word_at(it, s->cframe + offsets->cframe_previous) != 0;
	}
	/* Up to 3.12, any thread that runs code in a subinterpreter borrows that one's first state.
	 */
	if (s->cframe && s->interpreter_serial && state == s->head)
		return DELTAC_PYTHON_IS_STATE | DELTAC_PYTHON_MAY_CHANGE_THREAD |
		       (has_frames && deltac_python_is_on_stack(it, s->cframe)
				? DELTAC_PYTHON_HAS_FRAMES | DELTAC_PYTHON_IS_OWN
				: 0);
	/* The state of a thread that has yet to start has no ID; or, up to 3.11, that of its maker.
	 */
	id = deltac_block_field(it, offsets->thread_id);
	if (!has_frames &&
	    (!id || (offsets->thread_uses && !(__u32)deltac_block_field(it, offsets->thread_uses))))
		return DELTAC_PYTHON_IS_STATE | DELTAC_PYTHON_MAY_CHANGE_THREAD;
	return DELTAC_PYTHON_IS_STATE | (has_frames ? DELTAC_PYTHON_HAS_FRAMES : 0) |
	       (it->thread_pointer - id < DELTAC_PYTHON_THREAD_BYTES ? DELTAC_PYTHON_IS_OWN : 0);
}

/* Takes the frames of the state that was read last. */
DELTAC_INLINE void deltac_python_add_stack(struct deltac_iter *it)
{
	struct deltac_python_search *s = deltac_python_search(it);

	if (s->count < DELTAC_PYTHON_STACKS)
		*deltac_python_stack(it, s->count++) =
			(struct deltac_python_stack){ .frame = s->frame, .cframe = s->cframe };
}

/* Takes the state that the memo has for this pthread_t, and returns 1, if that is still right. */
DELTAC_GLOBAL int deltac_python_recall_thread(struct deltac_iter *it, __u64 thread)
{
	struct deltac_python_search *s;
	__u64 state, previous;
	int flags;

	if (!it || !deltac_recall(it, deltac_python_state_key(it, thread)))
		return 0;
	s = deltac_python_search(it);
	state = it->word;
	flags = deltac_python_read_thread(it, state);
	if (!(flags & DELTAC_PYTHON_IS_OWN) || flags & DELTAC_PYTHON_MAY_CHANGE_THREAD)
		return 0;
	/* A freed state may look the same, but it is not in the list. */
	previous = deltac_block_field(it, DELTAC_PYTHON_THREAD_PREVIOUS_AT);
	if (state != s->head &&
	    deltac_word_at(it, previous + DELTAC_PYTHON_THREAD_NEXT_AT) != state)
		return 0;
	s->known = state;
	if (flags & DELTAC_PYTHON_HAS_FRAMES) {
		s->floor = DELTAC_PYTHON_NO_FLOOR;
		deltac_python_add_stack(it);
	}
	return 1;
}

/* Begins the search of the next interpreter. Returns 0 after the last. */
DELTAC_INLINE int deltac_python_enter_interpreter(struct deltac_iter *it)
{
	const struct deltac_python_layout *offsets;
	struct deltac_python_search *s;

	offsets = deltac_python_layout(it);
	s = deltac_python_search(it);
	/* These too are listed with falling numbers. The main interpreter's is 0. */
	if (!s->interpreter_serial)
		return 0;
	s->interpreter = deltac_word_at(
		it, s->interpreter + (s->interpreter_serial == ~0ULL ? offsets->runtime_interpreters
								     : offsets->interpreter_next));
	if (!s->interpreter || deltac_word_at(it, s->interpreter + offsets->interpreter_serial) >=
				       s->interpreter_serial)
		return 0;
	s->interpreter_serial = it->word;
	s->at = s->head = deltac_word_at(it, s->interpreter + offsets->interpreter_threads);
	s->known = s->floor = 0;
	s->last_serial = ~0ULL;
	return 1;
}

/* Reads the number of the state at s->at, and ends the search if that has come to the floor. */
DELTAC_INLINE int deltac_python_check_floor(struct deltac_iter *it)
{
	struct deltac_python_search *s;
	__u64 serial;

	s = deltac_python_search(it);
	serial = deltac_word_at(it, s->at + deltac_python_layout(it)->thread_id +
					    deltac_python_layout(it)->thread_serial);
	/* Another thread has changed the list meanwhile, so nothing is learnt. */
	if (!serial || serial >= s->last_serial) {
		s->at = 0;
		return 0;
	}
	s->last_serial = serial;
	if (s->at == s->head) {
		if (deltac_recall(it, deltac_python_floor_key(it)))
			s->floor = it->word - 1;
		else if (s->floor)
			s->floor =
				serial > DELTAC_PYTHON_NEWEST ? serial - DELTAC_PYTHON_NEWEST : 0;
		s->next_floor = serial > s->floor ? serial : s->floor;
	}
	/* The first is always read, since it may have been borrowed. */
	if (serial > s->floor || s->at == s->head)
		return 1;
	s->at = 0;
	return deltac_remember(it, deltac_python_floor_key(it), s->next_floor + 1);
}

/* Looks at the state at s->at, and moves on to the next. */
DELTAC_INLINE int deltac_python_pass_thread(struct deltac_iter *it)
{
	struct deltac_python_search *s;
	__u64 state;
	int flags;

	s = deltac_python_search(it);
	state = s->at;
	flags = deltac_python_read_thread(it, state);
	s->at = flags ? deltac_block_field(it, DELTAC_PYTHON_THREAD_NEXT_AT) : 0;
	if (state != s->known) {
		if (flags & DELTAC_PYTHON_IS_OWN && flags & DELTAC_PYTHON_HAS_FRAMES)
			deltac_python_add_stack(it);
		if (flags & DELTAC_PYTHON_MAY_CHANGE_THREAD ||
		    (flags & DELTAC_PYTHON_IS_OWN && s->known)) {
			s->next_floor = s->last_serial - 1;
		} else if (flags & (DELTAC_PYTHON_IS_OWN | DELTAC_PYTHON_HAS_FRAMES)) {
			s->known = flags & DELTAC_PYTHON_IS_OWN ? state : s->known;
			deltac_remember(
				it,
				deltac_python_state_key(
					it, deltac_block_field(
						    it, deltac_python_layout(it)->thread_id)),
				state);
		}
	}
	if (flags && !s->at)
		deltac_remember(it, deltac_python_floor_key(it), s->next_floor + 1);
	return 0;
}

static inline long deltac_python_search_once(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	(void)index;
	if (!deltac_python_search(it)->at) {
		if (!deltac_python_enter_interpreter(it))
			return 1;
		if (!deltac_python_recall_thread(it, it->thread_pointer))
			deltac_python_recall_thread(it, it->thread_pointer -
								DELTAC_PYTHON_THREAD_BYTES);
	}
	if (deltac_python_check_floor(it))
		deltac_python_pass_thread(it);
	return 0;
}

/* Fills the iterator's stacks with the innermost frame and the CFrame of each of those states. */
DELTAC_GLOBAL int deltac_python_find_threads(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (!it || it->runtime.root.end)
		return 0;
	*deltac_python_search(it) = (struct deltac_python_search){
		.interpreter = it->bias + deltac_python_layout(it)->runtime,
		.interpreter_serial = ~0ULL,
	};
	DELTAC_LOOP(DELTAC_PYTHON_MAX_THREADS, deltac_python_search_once, &loop);
	return 0;
}

#endif
