/* Writes the sidecars of a package that is being built. */
#ifndef STORE_PACKAGE_H
#define STORE_PACKAGE_H

#include "store/store.h"

enum package_event {
	PACKAGE_WROTE,
	PACKAGE_SHARED,	  /* it is the same as an earlier file, whose sidecar serves both */
	PACKAGE_UNUSABLE, /* err says why */
	PACKAGE_DROPPED,  /* a sidecar that no file matches any more */
};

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

bool package_name_is_valid(const char *name);

/* Fails only if the sidecars cannot be written. */
bool package_write_sidecars(const struct package *package, struct deltac_error *err);

#endif
