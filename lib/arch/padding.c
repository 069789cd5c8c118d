#include "arch/decode.h"
#include "base/cursor.h"

#define AARCH64_NOP 0xd503201f

size_t padding_size(const struct arch *arch, const uint8_t *code, size_t size)
{
	struct cursor c = cursor_over(code, size);
	uint8_t byte;

	if (arch == &arch_aarch64) {
		uint32_t word = cursor_u32(&c);

		return c.failed ? size : word == AARCH64_NOP || !word || word == 0xd4d4d4d4 ? 4 : 0;
	}
	byte = cursor_u8(&c);
	while ((byte == 0x66 || byte == 0x2e) && c.at - code < 15)
		byte = cursor_u8(&c);
	if (byte == 0x0f && cursor_u8(&c) == 0x1f) {
		byte = cursor_u8(&c);
		cursor_take(&c, ((byte & 7) == 4) + (byte >> 6 == 1 ? 1 : byte >> 6 == 2 ? 4 : 0));
	} else if (byte != 0x90 && (c.at - code > 1 || (byte != 0xcc && byte != 0))) {
		return 0;
	}
	return c.failed ? 0 : c.at - code;
}

size_t skip_padding(const struct arch *arch, const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (size_t step; at < size && (step = padding_size(arch, code + at, size - at));)
		at += step;
	return at;
}
