/* The part of finishing a tally that concerns JIT code. Each fails only without memory. */
#ifndef PROFILE_TALLY_JIT_H
#define PROFILE_TALLY_JIT_H

#include "profile/tally.h"

/* Splits the stacks at whose addresses there was other code at other times. */
bool tally_date_jit_code(struct stack_tally *tally);
/* Sets tally->jit_share, once the sites are named. */
bool tally_measure_jit_code(struct stack_tally *tally);

#endif
