/* Makes the maps and the code that `deltac wrap` gives to a tool, and counts the tool's walks. */
#ifndef WRAP_WALKER_CODE_H
#define WRAP_WALKER_CODE_H

#include <bpf/libbpf.h>

#include "base/error.h"
#include "wrap/counters.h"
#include "wrap/shared.h"

/* From objects.S: the library that is preloaded into the tool. */
extern const char wrap_library[], wrap_library_end[];

/* The maps live as long as the object. Pins that the folder lacks are created. NULL on failure. */
struct bpf_object *walker_code_load(struct walker_code *code, const char *pin_dir,
				    struct deltac_error *err);

/* Adds the counters of all CPUs to `sums`. */
void walker_code_read_counters(const struct bpf_object *object, uint64_t sums[WRAP_COUNTERS]);

#endif
