/* bpfmap.h opens and closes it. This header needs no libbpf. */
#ifndef LAYOUT_ARRAY_VIEW_H
#define LAYOUT_ARRAY_VIEW_H

#include "base/util.h"

/* An ARRAY with BPF_F_MMAPABLE, mapped into this process. Each value is padded to 8 bytes. */
struct array_view {
	uint8_t *at;
	size_t size;
};

#endif
