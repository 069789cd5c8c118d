/* The headers of CIEs and FDEs: versions, augmentations and pointer encodings. */
#include "sample.h"

#define FACTORS "\1\x78\x10"
#define INITIAL "\x0c\7\x08\x90\1"
#define ENCODED(encoding) BYTES("\1zR\0" FACTORS "\1" encoding INITIAL)
#define ZEROS "\0\0\0\0"
#define ONES "\xff\xff\xff\xff"

/* The FDE's start is 0x1000, or -0x1048 from its field; its size is 0x800. */
#define ABSOLUTE_8 "\0\x10\0\0" ZEROS "\0\x08\0\0" ZEROS
#define RELATIVE_4 "\xb8\xef\xff\xff\0\x08\0\0"
#define RELATIVE_8 "\xb8\xef\xff\xff" ONES "\0\x08\0\0" ZEROS

/* A row at offset 1 shows that the instructions were found where they begin. */
#define PROGRAM "\x41\x0e\x10"
#define ROWS ENTRY "; 1: cfa=rsp+16" RA_FP

static const struct {
	const char *name;
	struct bytes cie, fde_fields;
	const char *rows;
} records[] = {
	{ "absptr", ENCODED("\x00"), BYTES(ABSOLUTE_8 "\0"), ROWS },
	{ "uleb128", ENCODED("\x01"), BYTES("\x80\x20\x80\x10\0"), ROWS },
	{ "udata2", ENCODED("\x02"), BYTES("\0\x10\0\x08\0"), ROWS },
	{ "udata4", ENCODED("\x03"), BYTES("\0\x10\0\0\0\x08\0\0\0"), ROWS },
	{ "udata8", ENCODED("\x04"), BYTES(ABSOLUTE_8 "\0"), ROWS },
	{ "sdata4", ENCODED("\x0b"), BYTES("\0\x10\0\0\0\x08\0\0\0"), ROWS },
	{ "pcrel absptr", ENCODED("\x10"), BYTES(RELATIVE_8 "\0"), ROWS },
	{ "pcrel sleb128", ENCODED("\x19"), BYTES("\xb8\x5f\x80\x10\0"), ROWS },
	{ "pcrel sdata2", ENCODED("\x1a"), BYTES("\xb8\xef\0\x08\0"), ROWS },
	{ "pcrel sdata4", ENCODED("\x1b"), BYTES(RELATIVE_4 "\0"), ROWS },
	{ "pcrel sdata8", ENCODED("\x1c"), BYTES(RELATIVE_8 "\0"), ROWS },
	{ "aligned", ENCODED("\x50"), BYTES(ABSOLUTE_8 "\0"), ROWS },
	{ "datarel, which has no base", ENCODED("\x3b"), BYTES(RELATIVE_4 "\0"), "" },
	{ "indirect", ENCODED("\x9b"), BYTES(RELATIVE_4 "\0"), "" },
	{ "unknown format", ENCODED("\x17"), BYTES(RELATIVE_4 "\0"), "" },

	{ "no augmentation", BYTES("\1\0" FACTORS INITIAL), BYTES(ABSOLUTE_8), ROWS },
	{ "zPLR", BYTES("\1zPLR\0" FACTORS "\7\x9b\1\2\3\4\x1b\x1b" INITIAL),
	  BYTES(RELATIVE_4 "\4\x0e\x0e\x0e\x0e"), ROWS },
	{ "zPLR, large model", BYTES("\1zPLR\0" FACTORS "\x0b\x9c" ONES ONES "\x1c\x1b" INITIAL),
	  BYTES(RELATIVE_4 "\x08" ONES ONES), ROWS },
	{ "zRB", BYTES("\1zRB\0" FACTORS "\1\x1b" INITIAL), {}, ROWS },
	{ "zRG", BYTES("\1zRG\0" FACTORS "\1\x1b" INITIAL), {}, ROWS },
	{ "zRS on code that is no trampoline",
	  BYTES("\1zRS\0" FACTORS "\1\x1b" INITIAL),
	  {},
	  ROWS },
	{ "unknown letter last", BYTES("\1zRQ\0" FACTORS "\2\x1b\x0e" INITIAL), {}, ROWS },
	{ "unknown letter before R", BYTES("\1zQR\0" FACTORS "\2\x0e\x1b" INITIAL), {}, "" },

	{ "version 3", BYTES("\3zR\0\1\x78\x90\0\1\x1b" INITIAL), {}, ROWS },
	{ "version 4", BYTES("\4zR\0\x08\0" FACTORS "\1\x1b" INITIAL), {}, ROWS },
	{ "version 9", BYTES("\x09zR\0" FACTORS "\1\x1b" INITIAL), {}, "" },
	{ "data factor -4", BYTES("\1zR\0\1\x7c\x10\1\x1b\x0c\7\x08\x90\2"), {}, ROWS },
	{ "no rule for the CFA", BYTES("\1zR\0" FACTORS "\1\x1b\x90\1"), {}, "unsupported cfa" },
	{ "no rule for rip", BYTES("\1zR\0" FACTORS "\1\x1b\x0c\7\x08"), {}, "unsupported ra" },

	{ "empty range", {}, BYTES("\xb8\xef\xff\xff" ZEROS "\0"), "" },
	{ "range past the code", {}, BYTES("\xb8\xef\xff\xff\1\x10\0\0\0"), "" },
	{ "discarded, at address 0", ENCODED("\x03"), BYTES(ZEROS "\0\x18\0\0\0"), "" },
	{ "augmentation data past the end", {}, BYTES(RELATIVE_4 "\x7f"), "" },
};

START_TEST(record_gives_rows)
{
	struct cfi cfi = {
		.program = BYTES(PROGRAM),
		.cie = records[_i].cie,
		.fde_fields = records[_i].fde_fields,
	};

	assert_rows(records[_i].name, &cfi, records[_i].rows);
}
END_TEST

UNIT_TESTS(records)
{
	add_table_test(tc, record_gives_rows, records);
}
