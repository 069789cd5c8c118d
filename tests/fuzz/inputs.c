/* Turns a fuzzer's bytes into inputs: exact-size copies, and minimal ELF files. */
#include <stddef.h>

#include "deltas/format.h"
#include "fuzz.h"

#define TABLE_NAME_AT sizeof("\0.text")

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[2];
	Elf64_Shdr sections[4];
	char names[32];
};

byte_vec fuzz_copy(struct cursor bytes)
{
	size_t size = cursor_left(&bytes);
	byte_vec copy = { malloc(size), size, size };

	require(copy.at);
	memcpy(copy.at, bytes.at, size);
	return copy;
}

static void place(struct headers *h, size_t index, bool is_code, size_t file_off, size_t size)
{
	uint64_t vaddr = is_code ? FUZZ_CODE_VADDR : FUZZ_TABLE_VADDR;

	h->segments[index] = (Elf64_Phdr){
		.p_type = PT_LOAD,
		.p_flags = PF_R | (is_code ? PF_X : PF_W),
		.p_offset = file_off,
		.p_vaddr = vaddr,
		.p_filesz = size,
		.p_memsz = size,
	};
	h->sections[index + 1] = (Elf64_Shdr){
		.sh_name = is_code ? 1 : TABLE_NAME_AT,
		.sh_type = SHT_PROGBITS,
		.sh_flags = SHF_ALLOC | (is_code ? SHF_EXECINSTR : SHF_WRITE),
		.sh_addr = vaddr,
		.sh_offset = file_off,
		.sh_size = size,
	};
}

byte_vec fuzz_elf(const struct arch *arch, struct cursor code, const char *table_name,
		  struct cursor table)
{
	struct headers h = {
		.file = {
			.e_ident = ELFMAG "\2\1\1",
			.e_type = ET_DYN,
			.e_machine = arch->machine,
			.e_version = EV_CURRENT,
			.e_entry = FUZZ_CODE_VADDR,
			.e_phoff = offsetof(struct headers, segments),
			.e_shoff = offsetof(struct headers, sections),
			.e_ehsize = sizeof(Elf64_Ehdr),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = ARRAY_LEN(h.segments),
			.e_shentsize = sizeof(Elf64_Shdr),
			.e_shnum = ARRAY_LEN(h.sections),
			.e_shstrndx = 3,
		},
		.sections[3] = {
			.sh_type = SHT_STRTAB,
			.sh_offset = offsetof(struct headers, names),
			.sh_size = sizeof(h.names),
		},
		.names = "\0.text",
	};
	struct output out = { 0 };

	require(TABLE_NAME_AT + strlen(table_name) < sizeof(h.names));
	memcpy(h.names + TABLE_NAME_AT, table_name, strlen(table_name) + 1);
	place(&h, 0, false, sizeof(h), cursor_left(&table));
	place(&h, 1, true, sizeof(h) + cursor_left(&table), cursor_left(&code));
	put_bytes(&out, &h, sizeof(h));
	put_bytes(&out, table.at, cursor_left(&table));
	put_bytes(&out, code.at, cursor_left(&code));
	require(!out.failed);
	return out.bytes;
}
