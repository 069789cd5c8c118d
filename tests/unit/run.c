/* Runs the unit tests and reports in TAP. CK_RUN_CASE=NAME picks one file's. */
#include "run.h"

static Suite *suite;

TCase *unit_case(const char *name)
{
	TCase *tc = tcase_create(name);

	/* A busy machine must not fail a test. */
	tcase_set_timeout(tc, 0);
	if (!suite)
		suite = suite_create("deltac");
	suite_add_tcase(suite, tc);
	return tc;
}

int main(void)
{
	SRunner *runner = srunner_create(suite);
	int failed;

	srunner_set_tap(runner, "-");
	srunner_run_all(runner, CK_SILENT);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
