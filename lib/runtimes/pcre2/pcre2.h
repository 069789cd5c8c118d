/* For a runtime whose file has its own copy of PCRE2. */
#ifndef RUNTIMES_PCRE2_H
#define RUNTIMES_PCRE2_H

#include <deltac/internal/runtimes/pcre2/pcre2.h>

#include "elf/image.h"

/* Fills a zeroed layout from the code of pcre2_jit_match. That range may be empty. */
void pcre2_find_calls(const struct image *image, struct range jit_match,
		      struct deltac_pcre2_layout *layout);

#endif
