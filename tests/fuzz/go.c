/* Input: a byte for the machine, two for the size of the code, the code, and its .gopclntab. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	const struct arch *arch = fuzz_arch(cursor_u8(&c));
	struct cursor code = cursor_cut(&c, cursor_u16(&c));
	scoped_free byte_vec elf = fuzz_elf(arch, code, ".gopclntab", c);

	check_compile(elf.at, elf.len, false);
	return 0;
}
