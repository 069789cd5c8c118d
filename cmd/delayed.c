/* What the delayed libraries share: there is no going on without one. */
#include "delayed.h"

#include "commands.h"

void delayed_open_or_exit(struct lazy_library *library)
{
	struct deltac_error err;

	if (!lazy_open(library, &err))
		exit(status_of(print_error("cannot continue", &err)));
}

void delayed_load_for_compiler(void)
{
	delayed_load_libelf();
	delayed_load_zlib();
	delayed_load_zydis();
}
