/* Both halves of the example keep malloc itself and its five innermost callers. */
#define DELTAC_MAX_FRAMES 6
#include <deltac/trace.h>
