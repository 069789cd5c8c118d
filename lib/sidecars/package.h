/*
 * The work of `deltac sidecar`: compiles the ELF files in a package's staging tree, and adds
 * their blobs to that tree as sidecars. The caller owns all that struct package points to.
 */
#ifndef SIDECARS_PACKAGE_H
#define SIDECARS_PACKAGE_H

#include "sidecars/sidecars.h"

enum package_event {
	PACKAGE_WROTE,
	PACKAGE_CURRENT,  /* its sidecar was there already */
	PACKAGE_SHARED,	  /* it is the same as an earlier file, whose sidecar serves both */
	PACKAGE_UNUSABLE, /* err says why */
	PACKAGE_DROPPED,  /* a sidecar that no file matches any more */
};

/* Its pointers are valid only during the call of `report`. */
struct package_report {
	enum package_event event;
	const char *path; /* of the ELF file; NULL for PACKAGE_DROPPED */
	const char *blob_path;
	const struct blob_info *info;
	const struct deltac_error *err;
};

struct package {
	const char *name;
	const char *root;    /* the tree that will be installed at / */
	string_vec excluded; /* a file with one of these in its installed path is left out */
	struct compile_options compile;
	/* Called in the order of the files' paths, one call at a time. */
	void (*report)(void *context, const struct package_report *report);
	void *context;
};

/* True if the name can be a folder's: one path component that does not begin with a dot. */
bool package_name_is_valid(const char *name);

/*
 * Fails if the tree cannot be opened or the sidecars cannot be written. A file that cannot be
 * compiled is only reported, as PACKAGE_UNUSABLE.
 */
bool package_write_sidecars(const struct package *package, struct deltac_error *err);

#endif
