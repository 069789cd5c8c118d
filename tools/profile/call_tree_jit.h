/* The part of finishing a call tree that concerns JIT code. Each fails only without memory. */
#ifndef PROFILE_CALL_TREE_JIT_H
#define PROFILE_CALL_TREE_JIT_H

#include "profile/call_tree.h"

/* Splits the stacks at whose addresses there was other code at other times. */
bool call_tree_date_jit_code(struct call_tree *tree);
/* Sets tree->jit_coverage, once the sites are named. */
bool call_tree_measure_jit_code(struct call_tree *tree);

#endif
