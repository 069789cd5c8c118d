/* Validation catches a well-formed blob that is wrong at a single byte of code. */
#include "sample.h"

#define FRAME .kind = DELTAC_FRAME, .source = DELTAC_FROM_EH_FRAME
#define RSP(n) .cfa = { .reg = DELTAC_X86_64_SP, .offset = (n) }
#define RA_AT(n) .ra = { DELTAC_AT_CFA, .offset = (n) }
#define FP_AT(n) .fp = { DELTAC_AT_CFA, .offset = (n) }
#define PUSHED                                        \
	{                                             \
		FRAME, RSP(16), RA_AT(-8), FP_AT(-16) \
	}
#define ONLY(what)                                             \
	{                                                      \
		.kind = (what), .source = DELTAC_FROM_EH_FRAME \
	}

/* The entry rule, PUSHED from 1, and stop from 16. */
static const struct cfi cfi = { BYTES("\x41\x0e\x10\x86\2\x4f\x07\x10") };

static const struct {
	const char *name;
	int offset; /* from the FDE's start */
	struct deltac_rule rule;
} mistakes[] = {
	{ "CFA offset", 7, { FRAME, RSP(24), RA_AT(-8), FP_AT(-16) } },
	{ "CFA register", 7, { FRAME, .cfa = { .reg = 6, .offset = 16 }, RA_AT(-8), FP_AT(-16) } },
	{ "CFA loaded",
	  7,
	  { FRAME, .cfa = { DELTAC_CFA_LOADED, 7, .offset = 16 }, RA_AT(-8), FP_AT(-16) } },
	{ "return address slot", 7, { FRAME, RSP(16), RA_AT(-16), FP_AT(-16) } },
	{ "fp slot", 7, { FRAME, RSP(16), RA_AT(-8), FP_AT(-24) } },
	{ "fp not saved", 7, { FRAME, RSP(16), RA_AT(-8), .fp = { DELTAC_SAME } } },
	{ "fp lost", 0, { FRAME, RSP(8), RA_AT(-8), .fp = { DELTAC_UNDEFINED } } },
	{ "row begins early", 0, PUSHED },
	{ "row ends late", 16, PUSHED },
	{ "false stop", 15, ONLY(DELTAC_STOP) },
	{ "false signal", 7, ONLY(DELTAC_SIGNAL) },
	{ "false plt", 7, ONLY(DELTAC_PLT) },
	{ "needless unsupported", 7, ONLY(DELTAC_UNSUPPORTED) },
	{ "hole", 7, { DELTAC_NONE } },
	{ "first byte missing", 0, { DELTAC_NONE } },
	{ "last byte missing", SAMPLE_FDE_BYTES - 1, { DELTAC_NONE } },
	{ "rule in a gap", SAMPLE_FDE_BYTES + 9, PUSHED },
	{ "rule outside the code", -1, PUSHED },
};

START_TEST(one_wrong_byte_is_found)
{
	const uint64_t wrong_at = SAMPLE_CODE + mistakes[_i].offset;
	scoped(sample_free) struct sample sample = { .file = FILE_CLOSED };
	scoped(blob_free) struct blob forged = { 0 };
	scoped(blob_free) struct blob read = { 0 };
	scoped_free byte_vec bytes = { 0 };
	struct verdict verdict;

	sample_compile(&sample, &cfi);
	forged.info = sample.blob.info;
	table_init(&forged.table, forged.info.arch);
	for (uint64_t at = 0; at < SAMPLE_CODE + 2 * SAMPLE_FDE_BYTES; at++)
		table_add_rule(&forged.table, at, at + 1,
			       at == wrong_at ? mistakes[_i].rule
					      : *table_lookup(&sample.blob.table, at));
	assert_ok(table_finish(&forged.table, &err) && blob_count(&forged, &err));
	assert_ok(blob_encode(&forged, 1, &bytes, &err) && blob_decode(&bytes, &read, &err));

	verdict = sample_verify(&sample, &read);
	ck_assert_msg(verdict.wrong == 1 && verdict.first[0].vaddr == wrong_at,
		      "%s: %" PRIu64 " bytes wrong, the first at %#" PRIx64, mistakes[_i].name,
		      verdict.wrong, verdict.first[0].vaddr);
}
END_TEST

START_TEST(right_blob_is_exact)
{
	scoped(sample_free) struct sample sample = { .file = FILE_CLOSED };
	struct verdict verdict;

	sample_compile(&sample, &cfi);
	verdict = sample_verify(&sample, &sample.blob);
	ck_assert_uint_eq(verdict.exact, SAMPLE_FDE_BYTES);
	ck_assert_uint_eq(verdict.gaps, sample.blob.info.code_bytes - SAMPLE_FDE_BYTES);
	ck_assert_uint_eq(verdict.wrong + verdict.unchecked + verdict.unsupported, 0);
}
END_TEST

UNIT_TESTS(verify)
{
	add_table_test(tc, one_wrong_byte_is_found, mistakes);
	tcase_add_test(tc, right_blob_is_exact);
}
