/* Builds the sample ELF file, compiles it, and compares its rows with a test's and with libdw's. */
#include "sample.h"

#include <stddef.h>
#include <stdio.h>

#include "validate/against_libdw.h"

#define CIE_BYTES 64
#define SECTION_NAMES "\0.text\0.eh_frame\0.shstrtab"

/* Every address equals its offset. Fields are in the host's order, which is little-endian. */
struct elf_file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	char names[sizeof(SECTION_NAMES)];
	_Alignas(SAMPLE_CODE) uint8_t code[0x1000];
	struct {
		uint32_t cie_length, cie_id;
		uint8_t cie[CIE_BYTES - 8];
		uint32_t fde_length, cie_pointer;
		uint8_t fde[0x800];
	} frames;
};

_Static_assert(offsetof(struct elf_file, code) == SAMPLE_CODE, "as sample.h says");
_Static_assert(offsetof(struct elf_file, frames.fde) == SAMPLE_FDE_FIELDS, "as sample.h says");

static struct bytes or_else(struct bytes given, struct bytes otherwise)
{
	return given.at ? given : otherwise;
}

/* Returns the section's size. */
static size_t put_frames(struct elf_file *elf, const struct cfi *cfi)
{
	static const struct bytes x86_64 = BYTES("\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1");
	static const struct bytes aarch64 = BYTES("\1zR\0\4\x78\x1e\1\x1b\x0c\x1f\0");
	static const struct bytes pc_relative = BYTES("\xb8\xef\xff\xff\0\x08\0\0\0");
	struct bytes cie = or_else(cfi->cie, cfi->machine == EM_AARCH64 ? aarch64 : x86_64);
	struct bytes fields = or_else(cfi->fde_fields, pc_relative);
	struct bytes program = or_else(cfi->program, (struct bytes)BYTES(""));

	ck_assert_uint_le(cie.size, sizeof(elf->frames.cie));
	ck_assert_uint_le(fields.size + program.size, sizeof(elf->frames.fde));
	elf->frames.cie_length = CIE_BYTES - 4;
	memcpy(elf->frames.cie, cie.at, cie.size);
	/* No padding, so that a program can end in the middle of an instruction. */
	elf->frames.fde_length = 4 + fields.size + program.size;
	elf->frames.cie_pointer = CIE_BYTES + 4;
	memcpy(elf->frames.fde, fields.at, fields.size);
	memcpy(elf->frames.fde + fields.size, program.at, program.size);
	return CIE_BYTES + 4 + elf->frames.fde_length;
}

static Elf64_Shdr section(uint32_t name, uint32_t type, uint64_t flags, size_t at, size_t size)
{
	return (Elf64_Shdr){ name, type, flags, flags ? at : 0, at, size, .sh_addralign = 1 };
}

void sample_compile(struct sample *sample, const struct cfi *cfi)
{
	struct elf_file elf = {
		.header = {
			.e_ident = ELFMAG "\2\1\1",
			.e_type = ET_DYN,
			.e_machine = cfi->machine ? cfi->machine : EM_X86_64,
			.e_version = EV_CURRENT,
			.e_phoff = offsetof(struct elf_file, segment),
			.e_shoff = offsetof(struct elf_file, sections),
			.e_ehsize = sizeof(Elf64_Ehdr),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = 1,
			.e_shentsize = sizeof(Elf64_Shdr),
			.e_shnum = ARRAY_LEN(elf.sections),
			.e_shstrndx = 3,
		},
		.segment = { PT_LOAD, PF_R | PF_X, .p_filesz = sizeof(elf), .p_memsz = sizeof(elf) },
		.names = SECTION_NAMES,
	};

	elf.sections[1] =
		section(1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, SAMPLE_CODE, sizeof(elf.code));
	elf.sections[2] = section(7, SHT_PROGBITS, SHF_ALLOC, offsetof(struct elf_file, frames),
				  put_frames(&elf, cfi));
	elf.sections[3] =
		section(17, SHT_STRTAB, 0, offsetof(struct elf_file, names), sizeof(elf.names));

	assert_ok(file_from_memory(&sample->file, &elf, sizeof(elf), "sample", &err));
	assert_ok(input_open(&sample->input, &sample->file, &err));
	assert_ok(compile(&sample->input, &(struct compile_options){ .no_infer = true },
			  &sample->blob, &err));
}

void sample_free(struct sample *sample)
{
	blob_free(&sample->blob);
	input_close(&sample->input);
	file_close(&sample->file);
}

struct verdict sample_verify(const struct sample *sample, const struct blob *blob)
{
	struct verdict verdict;

	assert_ok(verify_blob(blob, &sample->input.binary, NULL, &verdict, &err));
	return verdict;
}

static char *rows_text(const struct table *table)
{
	struct row row = table_rows(table);
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	while (row_next(&row)) {
		if (row.start != SAMPLE_CODE)
			fprintf(out, "; %" PRId64 ": ", (int64_t)(row.start - SAMPLE_CODE));
		fputs(rule_format(table->arch, row_rule(&row)).text, out);
	}
	if (table->rows && row.end != SAMPLE_CODE + SAMPLE_FDE_BYTES)
		fprintf(out, "; %" PRId64 ": none", (int64_t)(row.end - SAMPLE_CODE));
	fclose(out);
	return text;
}

void assert_rows(const char *name, const struct cfi *cfi, const char *want)
{
	scoped(sample_free) struct sample sample = { .file = FILE_CLOSED };
	scoped_free char *got = NULL;
	struct verdict verdict;

	sample_compile(&sample, cfi);
	got = rows_text(&sample.blob.table);
	ck_assert_msg(strcmp(got, want) == 0, "%s: got \"%s\", not \"%s\"", name, got, want);
	/* libdw makes rows of some damaged records, which we drop. */
	if (!*want)
		return;
	verdict = sample_verify(&sample, &sample.blob);
	ck_assert_msg(!verdict.wrong, "%s: validation rejects \"%s\": libdw has \"%s\"", name,
		      verdict.first[0].ours.text, verdict.first[0].theirs.text);
}
