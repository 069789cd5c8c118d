/*
 * The frames of ordinary functions, as a finite automaton. A frame is a state (state.h) that knows
 * only sp, a frame pointer, and where the caller's registers are. Programs have few of those, and
 * few instructions lead from one to another, so both are remembered. A struct frames owns its
 * lists.
 */
#ifndef INFER_FRAMES_H
#define INFER_FRAMES_H

#include "arch/skim.h"
#include "base/hash.h"
#include "base/intern.h"
#include "infer/state.h"

#define FRAME_AT_ENTRY 0
#define NO_FRAME UINT32_MAX /* the state is not an ordinary one */
#define TRANSITION_BITS 13

struct plain_frame {
	uint32_t rule_id;
	struct skim_filter filter; /* no other instruction changes the frame */
	bool may_leave;		   /* all is as on entry */
	bool may_call;
};

struct frames {
	struct intern keys;
	VEC(struct plain_frame) list;
	/* A cache, by the hash of a frame and of the instruction, or of the 4 bytes that begin it.
	 */
	struct transition {
		uint64_t bytes;
		uint32_t to;
		uint16_t from;
		uint8_t size;
	} * transitions;
};

struct inference;

/* Sets up in->frames. False if memory runs out. A zeroed value may be freed. */
bool frames_init(struct inference *in);
void frames_end(struct frames *frames);

static inline uint64_t transition_bytes(const uint8_t *code, unsigned int size)
{
	uint64_t bytes;

	memcpy(&bytes, code, sizeof(bytes));
	return bytes & UINT64_MAX >> (-8 * size & 63);
}

static inline struct transition *transition_slot(const struct frames *frames, uint32_t from,
						 uint64_t bytes)
{
	return &frames->transitions[hash_to_bits(bytes ^ (uint64_t)from << 40, TRANSITION_BITS)];
}

/* What frames_step has said of the instruction at `code`, if that is known without decoding it. */
static inline const struct transition *frames_recall(const struct frames *frames, uint32_t from,
						     const uint8_t *code)
{
	const struct transition *step = transition_slot(frames, from, transition_bytes(code, 4));

	return step->size && step->from == from && step->bytes == transition_bytes(code, step->size)
		       ? step
		       : NULL;
}

/* The frame after an instruction that is no call, whose bytes are at `code`. */
uint32_t frames_step(struct inference *in, uint32_t from, const uint8_t *code,
		     const struct insn *insn);
/* The state in which a frame holds. */
void frames_expand(const struct inference *in, uint32_t frame, struct state *state);

#endif
