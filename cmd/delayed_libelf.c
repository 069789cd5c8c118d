/* The functions of libelf that the command uses, each with its result and its parameters. */
#include <gelf.h>

#include "delayed.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(elf_begin, Elf *, int, Elf_Cmd, Elf *) \
	X(elf_cntl, int, Elf *, Elf_Cmd) \
	X(elf_compress, int, Elf_Scn *, int, unsigned int) \
	X(elf_compress_gnu, int, Elf_Scn *, int, unsigned int) \
	X(elf_end, int, Elf *) \
	X(elf_errmsg, const char *, int) \
	X(elf_getdata, Elf_Data *, Elf_Scn *, Elf_Data *) \
	X(elf_getscn, Elf_Scn *, Elf *, size_t) \
	X(elf_getshdrstrndx, int, Elf *, size_t *) \
	X(elf_hash, unsigned long, const char *) \
	X(elf_memory, Elf *, char *, size_t) \
	X(elf_nextscn, Elf_Scn *, Elf *, Elf_Scn *) \
	X(elf_rawdata, Elf_Data *, Elf_Scn *, Elf_Data *) \
	X(elf_strptr, char *, Elf *, size_t, size_t) \
	X(elf_version, unsigned int, unsigned int) \
	X(gelf_getchdr, GElf_Chdr *, Elf_Scn *, GElf_Chdr *) \
	X(gelf_getclass, int, Elf *) \
	X(gelf_getphdr, GElf_Phdr *, Elf *, int, GElf_Phdr *) \
	X(gelf_getshdr, GElf_Shdr *, Elf_Scn *, GElf_Shdr *) \
	X(gelf_update_shdr, int, Elf_Scn *, GElf_Shdr *)
/* clang-format on */

DELAYED_LIBRARY(libelf, "libelf.so.1", FUNCTIONS)

#define FORWARD(...) DELAYED_FUNCTION(delayed_load_libelf, libelf, __VA_ARGS__)
FUNCTIONS(FORWARD)
