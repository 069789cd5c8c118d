/* The host's tests use it too. */
#include "../../../testdata/programs/crossings.c" /* NOLINT(bugprone-suspicious-include) */
