/* Asks each interpreter's file whether the image is its own. */
#include "interp/runtime.h"

#define RUNTIME_FIND_ITEM(NUMBER, name, ...) runtime_find_##name,

bool runtime_find(const struct image *image, struct deltac_runtime *runtime,
		  struct deltac_error *err)
{
	static __typeof__(runtime_find) *const finders[] = { DELTAC_EACH_INTERPRETER(
		RUNTIME_FIND_ITEM) };

	*runtime = (struct deltac_runtime){ 0 };
	for (size_t i = 0; i < ARRAY_LEN(finders) && !runtime->interpreter; i++) {
		if (finders[i](image, runtime, err))
			continue;
		*runtime = (struct deltac_runtime){ 0 };
		return false;
	}
	return true;
}
