/* The host's tests use it too. */
#include "../../../testdata/programs/spawner.c" /* NOLINT(bugprone-suspicious-include) */
