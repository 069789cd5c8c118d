#include "arch/arch.h"

#include <elf.h>
#include <link.h>

static const struct arch *const arches[] = { &arch_x86_64, &arch_aarch64 };

const struct arch *arch_by_machine(unsigned int machine)
{
	for (size_t i = 0; i < ARRAY_LEN(arches); i++)
		if (arches[i]->machine == machine)
			return arches[i];
	return NULL;
}

const struct arch *arch_of_host(void)
{
	/* The linker's name for our own ELF header. */
	extern const ElfW(Ehdr) own_header __asm__("__ehdr_start")
		__attribute__((visibility("hidden")));

	return arch_by_machine(own_header.e_machine);
}
