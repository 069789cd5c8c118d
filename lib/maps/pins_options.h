/* Which pins to use, and how to make them. This header needs no BPF headers. */
#ifndef MAPS_PINS_OPTIONS_H
#define MAPS_PINS_OPTIONS_H

#include <sys/types.h>

#include "base/util.h"

#define PIN_ROOT "/sys/fs/bpf"
#define MAX_RULE_SLOTS 32768

/* 0 means the layout's default. */
struct capacities {
	uint32_t files; /* in each outer map */
	uint32_t pages;
	uint32_t rules;
};

struct pins_options {
	const char *dir;	     /* NULL: the default for the layout */
	const struct layout *layout; /* NULL: that of the pins, or else the default */
	/* Used at creation. */
	struct capacities capacities;
	mode_t mode; /* 0: 0600 */
	bool has_group;
	gid_t group;
};

#endif
