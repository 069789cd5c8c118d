/* The host's tests use the same program. */
#include "../../../testdata/programs/indirect.c" /* NOLINT(bugprone-suspicious-include) */
