/* What only the machine code of PHP's functions tells. Each is given the code of the one it names.
 */
#ifndef RUNTIMES_PHP_CODE_H
#define RUNTIMES_PHP_CODE_H

#include <deltac/internal/runtimes/php/structs.h>

#include "runtimes/functions.h"

/* tsrm_get_ls_cache only passes a static variable to pthread_getspecific. Returns its address, or
 * 0. */
uint64_t php_find_key(const struct image *image, struct range function);
/* Sets `unlinked` and its register, if it finds them in zend_generator_resume. */
void php_find_unlinked(const struct image *image, struct range function,
		       struct deltac_php_layout *layout);
/* By zend_vm_kind. Only GCC builds that VM. */
bool php_is_hybrid(const struct image *image, struct range function);
/* Sets the layout's fields for that VM, by execute_ex. */
void php_describe_hybrid(struct functions *functions, struct range function,
			 struct deltac_php_layout *layout);

#endif
