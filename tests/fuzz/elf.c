/* Input: a whole ELF file. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_compile(data, size, true);
	return 0;
}
