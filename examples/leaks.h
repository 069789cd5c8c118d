/* What the two halves of the leak finder share. */
#define DELTAC_MAX_FRAMES 128
#include <deltac/trace.h>

#define MAX_STACKS 16384

/* What one stack has allocated and not freed. */
struct total {
	__s64 stack; /* its ID; or a negative errno, for blocks that could not be tracked */
	__s64 bytes, blocks;
};
