/*
 * Reads an ELF file that any user may have made. That happens in a child process which
 * has no privileges, no descriptors but those that it is given, bounded memory and CPU
 * time, and a seccomp filter that lets it open nothing. All that it returns is checked.
 * If it is killed from outside, the error's sys_errno is EINTR.
 */
#ifndef WATCH_READER_H
#define WATCH_READER_H

#include <deltac/inodes.h>

#include "compile/compile.h"
#include "watch/sandbox.h"

struct description {
	struct identity identity;    /* with the code digest */
	struct deltac_inode entry;   /* only what comes from the file's contents */
	struct deltac_error warning; /* from inode_entry_describe */
	uint64_t base, embedded_size;
};

/*
 * Fails with DELTAC_UNSUITABLE for a file of another machine than the host's. Unless mapped_off
 * is 0, it narrows the file to the embedded image that is mapped from there.
 */
bool reader_describe(struct file *file, uint64_t mapped_off, const struct confinement *confinement,
		     struct description *description, struct deltac_error *err);

/*
 * Sets the encoded blob, which is not yet checked. The debug file's fd may be -1. Of the options
 * only no_infer, is_thorough, earlier and resumes count, and the earlier blob stays as it is.
 */
bool reader_compile(const struct file *file, const struct file *debug_file,
		    const struct compile_options *options, const struct confinement *confinement,
		    byte_vec *bytes, struct deltac_error *err);

#endif
