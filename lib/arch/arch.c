/* Looks up the records of the architectures that DELTAC_EACH_ARCH lists. */
#include "arch/arch.h"

#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#define ARCH_ADDRESS(NUMBER, name, ...) &arch_##name,

static const struct arch *const arches[] = { DELTAC_EACH_ARCH(ARCH_ADDRESS) };

const struct arch *arch_by_machine(unsigned int machine)
{
	for (size_t i = 0; i < ARRAY_LEN(arches); i++)
		if (arches[i]->machine == machine)
			return arches[i];
	return NULL;
}

const struct arch *arch_of_host(void)
{
	/* The linker's name for this program's own ELF header. */
	extern const ElfW(Ehdr) own_header __asm__("__ehdr_start")
		__attribute__((visibility("hidden")));

	return arch_by_machine(own_header.e_machine);
}

const char *arch_machine_name(unsigned int machine, bool is_64bit)
{
	static const struct {
		unsigned int machine;
		const char *name;
	} others[] = {
		{ EM_386, "i386" },    { EM_ARM, "ARM" },	  { EM_RISCV, "RISC-V" },
		{ EM_PPC, "PowerPC" }, { EM_PPC64, "PowerPC64" }, { EM_S390, "s390" },
		{ EM_MIPS, "MIPS" },   { EM_SPARCV9, "SPARC" },	  { EM_BPF, "BPF" },
		{ 258, "LoongArch" },
	};
	const struct arch *arch = arch_by_machine(machine);

	if (arch)
		return !is_64bit && arch->name_32bit ? arch->name_32bit : arch->display_name;
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		if (others[i].machine == machine)
			return others[i].name;
	return "unknown";
}

struct arch_names arch_list_names(void)
{
	struct arch_names names = { "" };

	for (size_t i = 0; i < ARRAY_LEN(arches); i++) {
		const char *separator = i + 1 < ARRAY_LEN(arches) ? ", " : " and ";
		size_t used = strlen(names.text);

		snprintf(names.text + used, sizeof(names.text) - used, "%s%s", i ? separator : "",
			 arches[i]->display_name);
	}
	return names;
}
