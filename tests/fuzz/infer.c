/* Input: a byte for the machine, two for the size of the code, the code, and its jump tables. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	const struct arch *arch = fuzz_arch(cursor_u8(&c));
	size_t code_size = cursor_u16(&c);
	struct cursor code = cursor_cut(&c, MIN(code_size, cursor_left(&c)));
	scoped_free byte_vec elf = fuzz_elf(arch, code, ".rodata", c);

	check_compile(elf.at, elf.len, true);
	return 0;
}
