/*
 * The pins' cache of deltac's own BPF programs, which spares later commands the loading of them.
 * It is a subfolder that only its owner can enter. A program is named by a hash of its object, so
 * each build of deltac finds its own.
 */
#ifndef PINS_PROGRAMS_H
#define PINS_PROGRAMS_H

#include <stdint.h>

/* Returns a descriptor, or a negative number. It needs no lock. `pin_dir` may be "", as that of
 * private maps. */
int pinned_program_open(const char *pin_dir, uint64_t hash);
/* These need the pins' lock. A failure only costs time later. */
void pinned_program_add(const char *pin_dir, uint64_t hash, int fd);
void pinned_programs_remove(const char *pin_dir);

#endif
