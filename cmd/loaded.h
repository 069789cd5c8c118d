/* Opening the pins and naming loaded files, for the commands that need BPF. */
#ifndef CMD_LOADED_H
#define CMD_LOADED_H

#include "commands.h"
#include "pins/registry.h"

#define OUTDATED_PINS "maps of an older deltac; `deltac load` or `deltac watch` replaces them"

/* Prints its own error. It repairs the pins if need be, and leaves them unlocked. */
bool open_registry(const struct options *options, enum pins_access access,
		   struct registry *registry);

/* The loaded file that an ID, a blob, an ELF file or the path that it was loaded by names. */
bool find_named(const struct registry *registry, const char *name, struct loaded_file *file,
		struct deltac_error *err);

#endif
