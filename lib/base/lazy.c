/* Fills a lazy library's table of functions with dlopen and dlsym. */
#include "base/lazy.h"

#include <dlfcn.h>

static void open_once(struct lazy_library *library)
{
	void *handle = dlopen(library->soname, RTLD_LAZY | RTLD_LOCAL);
	bool ok = handle;

	for (size_t i = 0; ok && library->names[i]; i++)
		ok = (library->functions[i] = dlsym(handle, library->names[i]));
	if (!ok)
		error_set(&library->err, DELTAC_SYSTEM, 0, "this needs %s: %s", library->soname,
			  dlerror());
	library->was_tried = true;
}

bool lazy_open(struct lazy_library *library, struct deltac_error *err)
{
	pthread_mutex_lock(&library->lock);
	if (!library->was_tried)
		open_once(library);
	pthread_mutex_unlock(&library->lock);
	if (library->err.code)
		*err = library->err;
	return !library->err.code;
}
