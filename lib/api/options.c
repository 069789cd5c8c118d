/* Option structs begin with their size, so that a caller may be older or newer than we are. */
#include "api/api.h"

bool options_import(void *ours, size_t our_size, const void *theirs, struct deltac_error *err)
{
	size_t size;

	if (!theirs)
		return true;
	size = *(const size_t *)theirs;
	if (size < sizeof(size))
		return fail(err, DELTAC_INVALID, "the options do not begin with their size");
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return fail(err, DELTAC_TOO_NEW, "an option is newer than this libdeltac");
	memcpy(ours, theirs, MIN(size, our_size));
	return true;
}
