/* The functions of libdw that the command uses, each with its result and its parameters. */
#include <elfutils/libdwfl.h>

#include "delayed.h"

typedef Dwarf_Op three_ops[3];
typedef int removal_callback(Dwfl_Module *, void *, const char *, Dwarf_Addr, void *);

/* clang-format off */
#define FUNCTIONS(X) \
	X(dwarf_attr, Dwarf_Attribute *, Dwarf_Die *, unsigned int, Dwarf_Attribute *) \
	X(dwarf_begin_elf, Dwarf *, Elf *, Dwarf_Cmd, Elf_Scn *) \
	X(dwarf_cfi_addrframe, int, Dwarf_CFI *, Dwarf_Addr, Dwarf_Frame **) \
	X(dwarf_cfi_end, int, Dwarf_CFI *) \
	X(dwarf_child, int, Dwarf_Die *, Dwarf_Die *) \
	X(dwarf_cu_getdwarf, Dwarf *, Dwarf_CU *) \
	X(dwarf_cu_info, int, Dwarf_CU *, Dwarf_Half *, uint8_t *, Dwarf_Die *, Dwarf_Die *, \
	  uint64_t *, uint8_t *, uint8_t *) \
	X(dwarf_die_addr_die, Dwarf_Die *, Dwarf *, void *, Dwarf_Die *) \
	X(dwarf_end, int, Dwarf *) \
	X(dwarf_errmsg, const char *, int) \
	X(dwarf_filesrc, const char *, Dwarf_Files *, size_t, Dwarf_Word *, Dwarf_Word *) \
	X(dwarf_formref_die, Dwarf_Die *, Dwarf_Attribute *, Dwarf_Die *) \
	X(dwarf_formstring, const char *, Dwarf_Attribute *) \
	X(dwarf_formudata, int, Dwarf_Attribute *, Dwarf_Word *) \
	X(dwarf_frame_cfa, int, Dwarf_Frame *, Dwarf_Op **, size_t *) \
	X(dwarf_frame_info, int, Dwarf_Frame *, Dwarf_Addr *, Dwarf_Addr *, bool *) \
	X(dwarf_frame_register, int, Dwarf_Frame *, int, three_ops, Dwarf_Op **, size_t *) \
	X(dwarf_get_units, int, Dwarf *, Dwarf_CU *, Dwarf_CU **, Dwarf_Half *, uint8_t *, \
	  Dwarf_Die *, Dwarf_Die *) \
	X(dwarf_getalt, Dwarf *, Dwarf *) \
	X(dwarf_getcfi, Dwarf_CFI *, Dwarf *) \
	X(dwarf_getcfi_elf, Dwarf_CFI *, Elf *) \
	X(dwarf_getsrcfiles, int, Dwarf_Die *, Dwarf_Files **, size_t *) \
	X(dwarf_getsrclines, int, Dwarf_Die *, Dwarf_Lines **, size_t *) \
	X(dwarf_hasattr, int, Dwarf_Die *, unsigned int) \
	X(dwarf_lineaddr, int, Dwarf_Line *, Dwarf_Addr *) \
	X(dwarf_lineendsequence, int, Dwarf_Line *, bool *) \
	X(dwarf_lineno, int, Dwarf_Line *, int *) \
	X(dwarf_linesrc, const char *, Dwarf_Line *, Dwarf_Word *, Dwarf_Word *) \
	X(dwarf_lowpc, int, Dwarf_Die *, Dwarf_Addr *) \
	X(dwarf_next_cfi, int, const unsigned char *, Elf_Data *, bool, Dwarf_Off, \
	  Dwarf_Off *, Dwarf_CFI_Entry *) \
	X(dwarf_next_lines, int, Dwarf *, Dwarf_Off, Dwarf_Off *, Dwarf_CU **, Dwarf_Files **, \
	  size_t *, Dwarf_Lines **, size_t *) \
	X(dwarf_offdie, Dwarf_Die *, Dwarf *, Dwarf_Off, Dwarf_Die *) \
	X(dwarf_onesrcline, Dwarf_Line *, Dwarf_Lines *, size_t) \
	X(dwarf_ranges, ptrdiff_t, Dwarf_Die *, ptrdiff_t, Dwarf_Addr *, Dwarf_Addr *, \
	  Dwarf_Addr *) \
	X(dwarf_setalt, void, Dwarf *, Dwarf *) \
	X(dwarf_siblingof, int, Dwarf_Die *, Dwarf_Die *) \
	X(dwarf_tag, int, Dwarf_Die *) \
	X(dwfl_begin, Dwfl *, const Dwfl_Callbacks *) \
	X(dwfl_end, void, Dwfl *) \
	X(dwfl_module_getsym_info, const char *, Dwfl_Module *, int, GElf_Sym *, GElf_Addr *, \
	  GElf_Word *, Elf **, Dwarf_Addr *) \
	X(dwfl_module_getsymtab, int, Dwfl_Module *) \
	X(dwfl_module_info, const char *, Dwfl_Module *, void ***, Dwarf_Addr *, Dwarf_Addr *, \
	  Dwarf_Addr *, Dwarf_Addr *, const char **, const char **) \
	X(dwfl_report_elf, Dwfl_Module *, Dwfl *, const char *, const char *, int, GElf_Addr, \
	  bool) \
	X(dwfl_report_end, int, Dwfl *, removal_callback *, void *)
/* clang-format on */

DELAYED_LIBRARY(libdw, "libdw.so.1", FUNCTIONS)

#define FORWARD(...) DELAYED_FUNCTION(delayed_load_libdw, libdw, __VA_ARGS__)
FUNCTIONS(FORWARD)
