/* The functions of zlib that the command uses, each with its result and its parameters. */
#include <zlib.h>

#include "delayed.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(crc32, uLong, uLong, const Bytef *, uInt) \
	X(deflate, int, z_streamp, int) \
	X(deflateEnd, int, z_streamp) \
	X(deflateInit2_, int, z_streamp, int, int, int, int, int, const char *, int) \
	X(inflate, int, z_streamp, int) \
	X(inflateEnd, int, z_streamp) \
	X(inflateInit2_, int, z_streamp, int, const char *, int) \
	X(inflateReset, int, z_streamp) \
	X(uncompress, int, Bytef *, uLongf *, const Bytef *, uLong)
/* clang-format on */

DELAYED_LIBRARY(zlib, "libz.so.1", FUNCTIONS)

#define FORWARD(...) DELAYED_FUNCTION(delayed_load_zlib, zlib, __VA_ARGS__)
FUNCTIONS(FORWARD)
