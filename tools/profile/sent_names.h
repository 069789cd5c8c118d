/*
 * The texts that the BPF program sends once, and then refers to by key: the names of runtimes'
 * frames, and the paths of cgroups. So that a long profile can forget them, there are two
 * generations, and the program sends each text again in each. A zeroed value is empty.
 */
#ifndef PROFILE_SENT_NAMES_H
#define PROFILE_SENT_NAMES_H

#include "profile/records.h"
#include "runtimes/frame_names.h"

struct sent_names {
	struct frame_names current, previous;
};

void sent_names_free(struct sent_names *names);

/* For a record of type RECORD_NAME or RECORD_CGROUP. False without memory. */
bool sent_names_take(struct sent_names *names, const void *record);
/* As frame_names_find. The texts last until the next but one sent_names_age. */
struct source_frame sent_names_find(const struct sent_names *names, uint64_t key);
/* NULL if it is not known. */
const char *sent_names_cgroup(const struct sent_names *names, uint64_t key);

/* Drops the older generation, and has the program send all again. `epoch_fd` is its map
 * names_epoch. */
void sent_names_age(struct sent_names *names, int epoch_fd);
/* Carries a frame's name into the current generation. False without memory. */
bool sent_names_keep(struct sent_names *names, uint64_t key);

#endif
