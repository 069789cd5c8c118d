/* The parts of decoding that are the same for every architecture. */
#include "arch/decode.h"

size_t skip_padding(const struct arch *arch, const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (size_t step; at < size && (step = padding_size(arch, code + at, size - at));)
		at += step;
	return at;
}
