/* The sizes of the maps that a user can choose. This header needs no BPF headers. */
#ifndef LAYOUT_CAPACITIES_H
#define LAYOUT_CAPACITIES_H

#include "base/util.h"

#define MAX_RULE_SLOTS 32768

/* 0 means the layout's default. */
struct capacities {
	uint32_t files; /* in each outer map */
	uint32_t pages;
	uint32_t rules;
};

#endif
