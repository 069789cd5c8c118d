/*
 * Finds the libraries that a program needs, much as ld.so would, but without running any of it. The
 * result is only a hint of what to load early: glibc-hwcaps and LD_PRELOAD are left out.
 */
#ifndef WRAP_NEEDED_H
#define WRAP_NEEDED_H

#include "base/file.h"

typedef void needed_visitor(void *context, const struct file *file);

/*
 * Visits the file if it is a program or a library, its ELF interpreter, and all that it needs.
 * root_fd is the root of the process that will run it.
 */
void needed_visit(const struct file *file, int root_fd, needed_visitor *visit, void *context);

#endif
