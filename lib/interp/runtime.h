/* Recognises an interpreter in an ELF file, and describes it for deltac/internal/interpreter.h. */
#ifndef INTERP_RUNTIME_H
#define INTERP_RUNTIME_H

#include <deltac/internal/interpreter.h>

#include "elf/image.h"

/*
 * Zeroes the runtime for a file that holds no interpreter. So it does for one whose frames
 * cannot be read, but then it fails, and says why.
 */
bool runtime_find(const struct image *image, struct deltac_runtime *runtime,
		  struct deltac_error *err);

/* Each NAME.c beside this file defines one, which is given a zeroed runtime. */
#define RUNTIME_FIND_DECLARE(NUMBER, name, ...)                                             \
	bool runtime_find_##name(const struct image *image, struct deltac_runtime *runtime, \
				 struct deltac_error *err);
DELTAC_EACH_INTERPRETER(RUNTIME_FIND_DECLARE)

#endif
