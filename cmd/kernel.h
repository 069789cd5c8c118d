/*
 * What the commands that also work without BPF ask of the kernel's maps.
 * kernel.c has it; under --disable-bpf, kernel_absent.c refuses it. Each
 * function prints its own errors unless it takes `err`.
 */
#ifndef CMD_KERNEL_H
#define CMD_KERNEL_H

#include "load/gc.h"
#include "options.h"
#include "validate/verdict.h"

/* NULL for a name that is no layout's. */
const struct layout *kernel_layout_named(const char *name);

/* The pins that the options name, as they were when they were opened. They are not locked. */
struct registry;

/* NULL if that fails. */
struct registry *kernel_open(const struct options *options);
void kernel_close(struct registry **registry);

/* Reads a loaded file's rules back. It is named by its ID, its blob, itself or its path. */
bool kernel_read_table(struct registry *registry, const char *name, struct table *table);
bool kernel_compare(struct registry *registry, const struct blob *blob, struct verdict *verdict,
		    struct deltac_error *err);

/*
 * The first drops stale entries of inodes, and adds the loaded files to the candidates.
 * After the survey, the second unloads those that are gone.
 */
bool kernel_list_for_gc(const struct options *options, struct registry **registry, struct gc *gc);
bool kernel_unload_for_gc(struct registry *registry, struct gc *gc);

#endif
