/* SPDX-License-Identifier: MIT */
/*
 * libdeltac: compile an ELF file's unwind tables, read them, and load them into
 * BPF maps. Link with `pkg-config --cflags --libs libdeltac`.
 *
 * A function that fails returns NULL or -1, and fills in `err` unless that is
 * NULL. Nothing is printed. Any number of threads may read one blob; a
 * deltac_maps is for one thread at a time.
 *
 * Options travel in a struct that begins with its own size. A field that is 0
 * has its default, and so has all of a NULL struct:
 *
 *	struct deltac_maps_options options = { sizeof(options), .layout = "otel-2026" };
 */
#ifndef DELTAC_H
#define DELTAC_H

#include <deltac/rule.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Append only. */
enum deltac_code {
	DELTAC_OK,
	DELTAC_SYSTEM,	   /* a system call or an allocation failed: see sys_errno */
	DELTAC_WRONG_TYPE, /* not an ELF file, or not a blob */
	DELTAC_UNSUITABLE, /* an ELF file for another machine, or one that is never run */
	DELTAC_TRUNCATED,
	DELTAC_CORRUPT,
	DELTAC_TOO_NEW,	  /* written by a later release, in a form that this one cannot read */
	DELTAC_TOO_LARGE, /* past a limit that the manual states */
	DELTAC_MISMATCH,  /* two things that must belong together do not */
	DELTAC_FULL,	  /* a BPF map has no room */
	DELTAC_INVALID,	  /* a wrong argument */
};

struct deltac_error {
	int code;	 /* enum deltac_code */
	int sys_errno;	 /* 0 unless a system call failed */
	char cause[504]; /* for people; it does not repeat the path that was passed */
};

/* The rules of one file. */
struct deltac_blob;

enum deltac_compile_flag {
	DELTAC_NO_INFER = 1, /* derive no rules from machine code */
};

struct deltac_compile_options {
	size_t size;
	const char *const *debug_dirs; /* ends with NULL; searched before the standard places */
	unsigned int flags;
	unsigned int threads; /* default: the caller's alone */
};

struct deltac_blob *deltac_compile(const char *elf_path,
				   const struct deltac_compile_options *options,
				   struct deltac_error *err);
struct deltac_blob *deltac_blob_open(const char *blob_path, struct deltac_error *err);
int deltac_blob_save(const struct deltac_blob *blob, const char *blob_path,
		     struct deltac_error *err);
/* Takes NULL too. */
void deltac_blob_free(struct deltac_blob *blob);

/* The 64-bit file ID, and the ELF e_machine. */
__u64 deltac_blob_id(const struct deltac_blob *blob);
unsigned int deltac_blob_machine(const struct deltac_blob *blob);

/* The rule at an ELF virtual address. Never NULL; it lives as long as the blob. */
const struct deltac_rule *deltac_blob_lookup(const struct deltac_blob *blob, __u64 address);

/*
 * Visits each row [start, end) in address order, gaps included. Stops at the
 * first result that is not 0, and returns it.
 */
int deltac_blob_for_each(const struct deltac_blob *blob,
			 int (*visit)(void *context, __u64 start, __u64 end,
				      const struct deltac_rule *rule),
			 void *context);

/* Writes what `deltac lookup` prints for a rule, and returns what snprintf does. */
int deltac_rule_format(unsigned int machine, const struct deltac_rule *rule, char *text,
		       size_t size);

/* A set of BPF maps. Pins are locked only during a call, so a handle may be kept for good. */
struct deltac_maps;

enum deltac_maps_flag {
	DELTAC_PRIVATE_MAPS = 1, /* no pins: the maps go when their last user does */
};

struct deltac_maps_options {
	size_t size;
	const char *pin_dir; /* default: /sys/fs/bpf/deltac/LAYOUT */
	const char *layout;  /* default: that of the pins, else "native" */
	const char *store;   /* default: as for the command */
	__u64 flags;
};

/* Pins of an older deltac are replaced by empty ones. */
struct deltac_maps *deltac_maps_open(const struct deltac_maps_options *options,
				     struct deltac_error *err);
/* Takes NULL too. Pinned maps stay. */
void deltac_maps_close(struct deltac_maps *maps);

/*
 * Loads a blob's rules, but enters no inode. The first load makes the maps. `deltac gc` keeps the
 * rules while the ELF file or blob that they came from exists, or a process maps the file.
 */
int deltac_maps_load(struct deltac_maps *maps, const struct deltac_blob *blob,
		     struct deltac_error *err);
int deltac_maps_unload(struct deltac_maps *maps, __u64 id, struct deltac_error *err);

/* Gives the maps to an object that includes deltac/unwind.bpf.h. Call it before the load. */
struct bpf_object;
int deltac_maps_bind(struct deltac_maps *maps, struct bpf_object *object, struct deltac_error *err);

/*
 * These two do what `deltac load` does: they find or compile a file's rules, load them, and enter
 * its inode and the vDSO, so that a walk finds them in any process. Unless the maps are native
 * pins, the inodes serve only the objects that are bound to this handle.
 */
int deltac_maps_load_file(struct deltac_maps *maps, const char *elf_path, struct deltac_error *err);
/* For all that a process has mapped. If some file cannot be loaded it fails, but loads the rest. */
int deltac_maps_add_process(struct deltac_maps *maps, int pid, struct deltac_error *err);
/* Does nothing: the maps hold files, which other processes may share, and no processes. */
void deltac_maps_remove_process(struct deltac_maps *maps, int pid);

/* Names for the frames of deltac_trace. A symbolizer is for one thread at a time. */
struct deltac_symbolizer;

enum deltac_symbolizer_flag {
	DELTAC_NO_INLINE = 1, /* give only the physical function */
};

struct deltac_symbolizer_options {
	size_t size;
	const char *store;	       /* default: as for the command */
	const char *pin_dir;	       /* default: the folders of all layouts */
	const char *const *debug_dirs; /* ends with NULL; searched before the standard places */
	__u64 flags;
};

/* Later releases may add fields, so it is handed out by pointer. */
struct deltac_symbol {
	const char *function;	 /* demangled; FILE+0xSTART for code with no name */
	const char *system_name; /* as the file has it, or NULL */
	const char *source;	 /* or NULL */
	unsigned int line;	 /* or 0 */
	const char *path;	 /* of the ELF file */
	/* The function that this one was inlined into; NULL for the physical one. */
	const struct deltac_symbol *caller;
	/*
	 * The ELF address at which the physical function starts, and how far into it the given
	 * address or frame is. Where no start is known it is the address that was looked up. For
	 * an interpreted frame both are 0.
	 */
	__u64 start, offset;
};

/* It asks debuginfod servers if DEBUGINFOD_URLS is set, and never otherwise. */
struct deltac_symbolizer *deltac_symbolizer_open(const struct deltac_symbolizer_options *options,
						 struct deltac_error *err);
/* Takes NULL too. */
void deltac_symbolizer_close(struct deltac_symbolizer *symbolizer);

/* Makes a file known that neither the store nor the pins know, and sets its ID. */
int deltac_symbolizer_add_file(struct deltac_symbolizer *symbolizer, const char *elf_path,
			       __u64 *id, struct deltac_error *err);

/*
 * Each returns the innermost function, which is valid until the symbolizer's next call.
 * The first takes an ELF address as it is. The second takes that of a struct deltac_frame:
 * it strips the flags, and looks before a return address. It names an interpreted frame from
 * the pins, with the source for its path.
 */
const struct deltac_symbol *deltac_symbolize(struct deltac_symbolizer *symbolizer, __u64 id,
					     __u64 address, struct deltac_error *err);
const struct deltac_symbol *deltac_symbolize_frame(struct deltac_symbolizer *symbolizer, __u64 id,
						   __u64 frame, struct deltac_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
