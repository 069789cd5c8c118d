/*
 * Finds which entries of inodes still stand for a file: one that is unchanged, and
 * either at the path by which it was entered or mapped by a process. `gc` drops the
 * others. A zeroed survey may be freed.
 */
#ifndef LOAD_INODE_SURVEY_H
#define LOAD_INODE_SURVEY_H

#include "load/inode_probe.h"
#include "pins/inodes.h"

struct inode_survey {
	inode_vec current, stale;
};

void inode_survey_free(struct inode_survey *survey);

/* The pins must not be locked, since it opens users' files. */
bool inode_survey_run(struct inode_survey *survey, const struct pins *pins,
		      struct deltac_error *err);

/* Opens the record's path. False unless its inode lies there, unchanged. */
bool inode_open_by_path(struct inode_probe *probe, const struct inode_record *record,
			struct file *file);

#endif
